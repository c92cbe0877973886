"""Middleware for LangChain's `create_agent`, with any chat model."""

from collections.abc import Awaitable, Callable
from functools import partial
from threading import Event
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

import sidecar_protocol as wire
from sidecar_client._callers import AsyncCaller, BlockingCaller, Caller, directly
from sidecar_client._calls import Fields, ModelCall
from sidecar_client._flavors import finish
from sidecar_client._host import Host, Settings
from sidecar_client._sidecar import Sidecar
from sidecar_client.adapters._langchain_messages import Translation

__all__ = ["SidecarMiddleware"]

_MODEL_NAMES = ("model_name", "model", "model_id")
_CAPS = ("max_tokens", "max_output_tokens", "num_predict")
_ENDINGS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = ("length", "max_tokens", "incomplete", "model_context_window_exceeded")


class SidecarMiddleware(AgentMiddleware):
    """Fits each request into the window, and gives the agent the recall tools. The agent's state stays whole.

    `session` names the session, or is a function that names it for each `ModelRequest`. The rest is as for `wrap`.
    """

    def __init__(
        self, session: str | Callable[[ModelRequest], str | None] | None = None, **settings: Unpack[Settings]
    ) -> None:
        super().__init__()
        self._session, self._host = session, Host(None if callable(session) else session, **settings)
        self.sidecar = Sidecar(self._host)
        self.tools = [_tool(self._host, **each["function"]) for each in self.sidecar.recall_tools("openai-chat")]

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        return finish(self._send(request, partial(directly, handler), BlockingCaller()))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await self._send(request, handler, AsyncCaller())

    async def _send(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]], caller: Caller
    ) -> ModelResponse:
        translation = Translation([*filter(None, [request.system_message]), *request.messages])
        fields = {
            "model": _first(request.model, _MODEL_NAMES, str),
            "max_tokens": _first(request.model, _CAPS, int),
            "messages": translation.messages,
            "tools": [each if isinstance(each, dict) else convert_to_openai_tool(each) for each in request.tools],
        }

        def send(sent: Fields) -> Awaitable[ModelResponse]:
            if sent is fields:
                return handler(request)
            messages = translation.back(sent["messages"])
            system = messages.pop(0) if request.system_message and isinstance(messages[0], SystemMessage) else None
            return handler(request.override(system_message=system, messages=messages))

        session = self._session(request) if callable(self._session) else self._session
        call = ModelCall("openai-chat", fields, partial(_summarize, request, translation), session)
        step, response = await self._host.send(call, send, caller)
        for reply in (each for each in response.result if isinstance(each, AIMessage)):
            self._host.expect_results(step, {each["id"] for each in reply.tool_calls})
            self._host.report(step, _usage(reply))
        return response


def _tool(host: Host, name: str, description: str, parameters: dict[str, Any]) -> StructuredTool:
    def recall(runtime: ToolRuntime, **arguments: Any) -> str:
        return host.recall(runtime.tool_call_id, name, arguments)

    return StructuredTool(name=name, description=description, args_schema=parameters, func=recall)


def _summarize(request: ModelRequest, translation: Translation, fields: Fields, _: Event) -> wire.CompleteResult:
    """Asks the agent's own model, outside the graph, so that the answer is in none of the agent's streams."""
    model = request.model
    caps = {name: fields["max_tokens"] for name in _CAPS if getattr(model, name, None) and "max_tokens" in fields}
    model = model.model_copy(update=caps)
    if fields.get("tools"):
        model = model.bind_tools(request.tools, **request.model_settings)
    reply = model.invoke(translation.back(fields["messages"]))
    if any(str(reply.response_metadata.get(name)).lower() in _CUT_OFF for name in _ENDINGS):
        return wire.CompleteResult(str(reply.text), "length", _usage(reply))
    has_calls = reply.tool_calls or reply.invalid_tool_calls
    return wire.CompleteResult(str(reply.text), "other" if has_calls else "stop", _usage(reply))


def _usage(reply: AIMessage) -> dict[str, Any] | None:
    """LangChain's figures in the form of Chat Completions."""
    if not (usage := reply.usage_metadata):
        return None
    cache = usage.get("input_token_details") or {}
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "prompt_tokens_details": {
            "cached_tokens": cache.get("cache_read"),
            "cache_write_tokens": cache.get("cache_creation"),
        },
    }


def _first(model: object, names: tuple[str, ...], kind: type) -> Any:
    return next((value for name in names if isinstance(value := getattr(model, name, None), kind)), None)
