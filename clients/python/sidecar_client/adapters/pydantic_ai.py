"""The recall tools for Pydantic AI. The rest is `wrap`, around the client that the model's provider is given."""

from typing import Any

from pydantic_ai import RunContext, Tool

from sidecar_client._sidecar import sidecar_of

__all__ = ["recall_tools"]


def recall_tools(wrapped: object) -> list[Tool[Any]]:
    """Tools for an `Agent` whose model calls go through this wrapped client."""
    sidecar = sidecar_of(wrapped)

    async def recall(context: RunContext[Any], /, **arguments: Any) -> str | None:
        return await sidecar.arecall(context.tool_call_id or "", context.tool_name or "", arguments)

    return [
        Tool.from_schema(recall, tool["name"], tool["description"], tool["parameters"], takes_ctx=True)
        for tool in sidecar.recall_tools("openai-responses")
    ]
