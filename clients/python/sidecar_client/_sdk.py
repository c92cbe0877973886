"""How the official SDKs name things in each dialect. Neither SDK is imported."""

from collections.abc import Awaitable, Callable, Mapping
from inspect import Parameter, signature
from typing import Any, NamedTuple

from sidecar_client._json import plain
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams, CompleteResult, ProviderError


class Names(NamedTuple):
    """Arguments of `create`."""

    messages: str
    system: str | None
    cap: str


NAMES: dict[DialectName, Names] = {
    "openai-chat": Names("messages", None, "max_completion_tokens"),
    "anthropic": Names("messages", "system", "max_tokens"),
    "openai-responses": Names("input", "instructions", "max_output_tokens"),
}

# Settings are stored, so they leave out headers and queries, which may hold keys.
_NOT_SETTINGS = {"model", "tools", "stream", "stream_options", "timeout", "extra_headers", "extra_query"}
_HEADERS: dict[DialectName, dict[str, str]] = {
    "anthropic": {
        "betas": "anthropic-beta",
        "user_profile_id": "anthropic-user-profile-id",
        "workspace_id": "anthropic-workspace-id",
    },
    "openai-responses": {"betas": "openai-beta"},
}


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without the SDKs' markers for an absent argument."""
    return {name: value for name, value in arguments.items() if type(value).__name__ not in ("NotGiven", "Omit")}


def settings_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in arguments.items() if name not in _NOT_SETTINGS and not isinstance(value, type)
    }


def request_arguments(dialect: DialectName, messages: list[Any], system: Any) -> dict[str, Any]:
    names = NAMES[dialect]
    if system is None:
        return {names.messages: messages}
    if names.system:
        return {names.messages: messages, names.system: system}
    return {names.messages: [{"role": "system", "content": system}, *messages]}


def answers_a_reference(items: object) -> bool:
    """Whether a Responses input answers a call that only the provider holds, behind an `item_reference`."""
    objects = [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
    if not any(each.get("type") == "item_reference" for each in objects):
        return False
    calls, outputs = (
        {str(each["call_id"]) for each in objects if each.get("call_id") and str(each.get("type")).endswith(suffix)}
        for suffix in ("_call", "_call_output")
    )
    return not outputs <= calls


def tool_name(definition: Mapping[str, Any]) -> str:
    """Of one function's definition, in any dialect."""
    (function,) = definition.get("functionDeclarations") or [definition.get("function", definition)]
    return str(function["name"])


def provider_error(error: BaseException) -> ProviderError:
    """Reads the errors of both SDKs, and of httpx."""
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    body = getattr(error, "body", None)
    if body is None:
        try:
            body = response.text  # type: ignore[union-attr]
        except (AttributeError, RuntimeError):  # No response, or a stream that was not read.
            body = str(error)
    return ProviderError(body=body, status=status if isinstance(status, int) else None)


def usage_of(reply: object) -> Any:
    """A reply's usage. Gemini has another name for it, and Ollama puts the count in the reply itself."""

    def field(name: str) -> Any:
        return reply.get(name) if isinstance(reply, Mapping) else getattr(reply, name, None)

    usage, count = field("usage") or field("usage_metadata") or field("usageMetadata"), field("prompt_eval_count")
    return usage or (count and {"prompt_eval_count": count})


def completer(
    create: Callable[..., Any], *, cap: str | None = None
) -> Callable[[CompleteParams, object], CompleteResult]:
    """A `complete` callback for `Client`, from the SDK's `create` for the dialect of its sessions.

    `cap` names the argument that limits the answer, for a server that knows only `max_tokens`.
    """
    return lambda params, _cancelled: _result(params.dialect, create(**_summary_arguments(create, params, cap)))


def async_completer(
    create: Callable[..., Awaitable[Any]], *, cap: str | None = None
) -> Callable[[CompleteParams], Awaitable[CompleteResult]]:
    """`completer`, for `AsyncClient` and an async SDK."""

    async def complete(params: CompleteParams) -> CompleteResult:
        return _result(params.dialect, await create(**_summary_arguments(create, params, cap)))

    return complete


def _summary_arguments(create: Callable[..., Any], params: CompleteParams, cap: str | None) -> dict[str, Any]:
    return (
        _as_arguments(create, params.settings if isinstance(params.settings, dict) else {}, params.dialect)
        | ({"tools": params.tools} if params.tools else {})
        | request_arguments(params.dialect, params.messages, params.system)
        | {"model": params.model, cap or NAMES[params.dialect].cap: params.max_output_tokens}
    )


def _as_arguments(create: Callable[..., Any], settings: dict[str, Any], dialect: DialectName) -> dict[str, Any]:
    """Moves what `create` has no argument for into the headers or the body: the request may have used another."""
    try:
        known = signature(create).parameters
    except ValueError:
        return settings
    if "extra_body" not in known or any(each.kind is Parameter.VAR_KEYWORD for each in known.values()):
        return settings
    arguments = {name: value for name, value in settings.items() if name in known}
    for name, value in settings.items():
        if name in known or value is None:
            continue
        if header := _HEADERS.get(dialect, {}).get(name):
            text = ",".join(value) if isinstance(value, list) else value
            arguments.setdefault("extra_headers", {})[header] = text
        else:
            arguments["extra_body"] = {name: value} | (arguments.get("extra_body") or {})
    return arguments


def _result(dialect: DialectName, sdk_reply: object) -> CompleteResult:
    reply = plain(sdk_reply)
    if dialect == "openai-chat":
        message, ending = reply["choices"][0]["message"], reply["choices"][0].get("finish_reason")
        text = message.get("content") or ""
        is_prose = ending == "stop" and not (message.get("tool_calls") or message.get("refusal"))
    elif dialect == "anthropic":
        blocks, ending = reply["content"], reply.get("stop_reason")
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        is_prose = ending == "end_turn" and all(block["type"] != "tool_use" for block in blocks)
    else:
        items, ending = reply["output"], (reply.get("incomplete_details") or {}).get("reason")
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        text = "".join(part.get("text", "") for part in parts)
        kinds = {each["type"] for each in (*items, *parts)}
        is_prose = reply.get("status") == "completed" and kinds <= {"message", "reasoning", "output_text"}
    if ending in ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"):
        return CompleteResult(text, "length", reply.get("usage"))
    return CompleteResult(text, "stop" if is_prose else "other", reply.get("usage"))
