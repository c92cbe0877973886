"""The recall tools for the OpenAI Agents SDK. The rest is `wrap`, around the client that the SDK is given."""

from agents import FunctionTool
from agents.tool_context import ToolContext

from sidecar_client._sidecar import sidecar_of

__all__ = ["recall_tools"]


def recall_tools(wrapped: object) -> list[FunctionTool]:
    """Tools for an `Agent` whose model calls go through this wrapped client."""
    sidecar = sidecar_of(wrapped)

    async def recall(context: ToolContext, arguments: str) -> str | None:
        return await sidecar.arecall(context.tool_call_id, context.tool_name, arguments)

    return [
        FunctionTool(tool["name"], tool["description"], tool["parameters"], recall, strict_json_schema=False)
        for tool in sidecar.recall_tools("openai-responses")
    ]
