"""Answers `model/complete` with a call to the conversation's own model, at its own address."""

from contextlib import aclosing
from typing import Any

import httpx2
import msgspec

from sidecar.dialects.content import as_text
from sidecar.dialects.settings import OUTPUT_CAPS, fit_settings, thinking_budget
from sidecar.dialects.spelling import key_in
from sidecar.proxy import upstream
from sidecar.proxy.conversations import Conversation
from sidecar.proxy.encodings import EncodedReply
from sidecar.proxy.requests import ModelRequest
from sidecar_client._replies import Reply
from sidecar_protocol import CompleteParams

# Some providers only stream, so a summary is asked for in the way that the conversation is.
_AS_THE_AGENT = ("model", "stream", "stream_options")
# A call that sends the history as text has no tools, and no room for a thinking budget.
_ONLY_WITH_PREFIX = (
    "instructions",
    "tool_choice",
    "parallel_tool_calls",
    "mcp_servers",
    "thinking",
    "context_management",
    "toolConfig",
)
_ERROR_CHARS = 4000


class SummaryCallFailed(Exception):
    """The daemon reads the status and the provider's words, to choose what to try next."""


async def ask_for_summary(http: httpx2.AsyncClient, conversation: Conversation, params: CompleteParams) -> Reply:
    last = conversation.last
    assert last
    body = conversation.withheld.restore(msgspec.json.encode(_fields(last, params)))
    address = last.address.with_headers(accept_encoding="identity", content_encoding=None, idempotency_key=None)
    async with aclosing(await upstream.send(http, "POST", address, body)) as response:
        if not response.is_success:
            await response.aread()
            raise SummaryCallFailed(
                f"HTTP {response.status_code}: {address.without_keys(response.text)[:_ERROR_CHARS]}"
            )
        reply = EncodedReply(response.headers)
        async for data in response.aiter_raw():
            reply.feed(data)
    reply.end()
    if reply.error:
        raise SummaryCallFailed(address.without_keys(as_text(reply.error))[:_ERROR_CHARS])
    return reply


def _fields(last: ModelRequest, params: CompleteParams) -> dict[str, Any]:
    given = {name: last.value(name) for name in last.fields if name not in ("tools", last.endpoint.system_field)}
    fields: dict[str, Any] = fit_settings(given) | {name: given[name] for name in _AS_THE_AGENT if name in given}
    if fields.get("tool_choice") not in ("auto", {"type": "auto"}):
        fields.pop("tool_choice", None)
    if params.settings is None:
        fields = {name: value for name, value in fields.items() if name not in _ONLY_WITH_PREFIX}
    else:
        fields |= params.settings | ({"tools": params.tools} if params.tools else {})
    if params.system is not None and last.endpoint.system_field:
        fields[last.endpoint.system_field] = params.system
    # Servers differ in the name of the cap, and ChatGPT's refuses any.
    caps = {name: params.max_output_tokens for name in OUTPUT_CAPS if given.get(name)}
    if isinstance(config := fields.get("generationConfig"), dict):
        if params.settings is None and thinking_budget(fields):
            config.pop(key_in(config, "thinkingConfig"))
        if last.output_cap:
            config["maxOutputTokens"] = params.max_output_tokens
    return fields | caps | {last.endpoint.array_field: params.messages}
