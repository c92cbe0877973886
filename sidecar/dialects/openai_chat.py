"""OpenAI's Chat Completions, and the many servers that imitate it."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Raw
from msgspec.json import decode, encode
from msgspec.structs import replace

from sidecar.dialects import checks
from sidecar.dialects.base import ASSISTANT_BRIDGE, Dialect
from sidecar.dialects.call_ids import ids_within_message
from sidecar.dialects.chat_markers import with_markers
from sidecar.dialects.content import (
    UNNAMED,
    as_text,
    edit_content,
    read_content,
    read_unknown,
    read_verbatim,
    sendable_arguments,
    without,
    without_blank_text,
)
from sidecar.dialects.interface import BadMessage, Edit, Json, Parts, Request
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.openai_roles import assemble, declares
from sidecar.history.items import Call, Item
from sidecar_protocol.common import DialectName

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_FOREIGN_PARTS = checks.ANTHROPIC_PARTS | checks.RESPONSES_PARTS
_REASONING_TEXT = ("reasoning_content", "reasoning")
_REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")
_TOOL_CALLS = re.compile(rb'"tool_calls"')
_LEGACY = "function_call"
"""The old form of a call has no id. Its result names the function, so the name serves as one."""


class OpenAIChat(Dialect):
    name: DialectName = "openai-chat"
    reply_spans_messages = False

    def check(self, message: Json) -> None:
        checks.check_role(message, _ROLES)
        checks.check_content(message.get("content"), "content", _FOREIGN_PARTS)
        match message["role"]:
            case "tool":
                checks.check_strings(message, "", "tool_call_id")
            case "function":
                checks.check_strings(message, "", "name")
            case "assistant":
                _check_calls(message)
        if message["role"] != "assistant" and message.get("tool_calls"):
            raise BadMessage("tool_calls", "belongs in an assistant message")

    def parse(self, message: Json) -> tuple[Item, ...]:
        content = message.get("content")
        match message["role"]:
            case "user":
                return (read_content("user", content),)
            case "tool":
                return (read_content("tool_result", content, message["tool_call_id"]),)
            case "function":
                return (read_content("tool_result", content, message["name"]),)
            case "assistant":
                reply = replace(
                    read_content("assistant", content or as_text(message.get("refusal"))), calls=_calls(message)
                )
                reasoning = _reasoning(message)
                return (reasoning, reply) if reasoning else (reply,)
        return (read_verbatim("system", message) if declares(message) else read_content("system", content),)

    def clean(self, message: Json) -> Json | None:
        content = without_blank_text(message.get("content"))
        cleaned = message if content is message.get("content") else message | {"content": content}
        if message["role"] != "assistant" and (message.get("tool_calls") == [] or message.get(_LEGACY)):
            cleaned = without(cleaned, "tool_calls", _LEGACY)  # Some hosts give every message the same fields.
        if message["role"] in ("tool", "function"):
            return cleaned if content or content == "" else cleaned | {"content": ""}
        if message["role"] != "assistant":
            return cleaned if content or declares(cleaned) else None
        cleaned = _with_sendable_calls(cleaned)
        if content:
            return cleaned
        if cleaned.get("tool_calls") or cleaned.get(_LEGACY) or cleaned.get("audio"):
            return cleaned | {"content": None} if content == [] else cleaned
        return cleaned | {"content": as_text(cleaned["refusal"])} if cleaned.get("refusal") else None

    def is_tolerated(self, message: Json, model: str) -> bool:
        """Tolerates empty text, and a reply that holds nothing but its refusal."""
        if message["role"] == "assistant" and _with_sendable_calls(message) is not message:
            return False
        if message.get("content") is None:
            return message["role"] == "assistant" and bool(message.get("refusal"))
        return message["content"] != [] and message.get("tool_calls") != []

    def edit(self, message: Json, edits: Mapping[int, Edit]) -> Json | None:
        has_reasoning = message["role"] == "assistant" and _reasoning(message) is not None
        edit = edits.get(int(has_reasoning), Edit())
        if edit.remove:
            return self.user_message(edit.text) if edit.text else None
        edited = message | ({"tool_call_id": edit.call_id} if edit.call_id else {})
        if has_reasoning and 0 in edits and edits[0].remove:
            edited = without(message, "reasoning", *_REASONING_BLOCKS)
            if "reasoning_content" in edited:
                edited["reasoning_content"] = ""  # DeepSeek wants the field even when it is empty.
        if edit.text is not None or edit.evict:
            edited["content"] = edit_content(message.get("content"), edit)
        if edit.arguments and message["role"] == "assistant":
            edited |= _with_arguments(message, edit.arguments)
        return self.clean(edited)

    def result_message(self, call: Call, text: str) -> Json:
        if call.wire_type == _LEGACY:
            return {"role": "function", "name": call.name, "content": text}
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def render(self, parts: Parts, facts: ModelFacts) -> Request:
        if parts.cache_markers == "always" and facts.chat_cache_markers:
            parts = with_markers(parts)
        request = assemble(parts, parts.entries, facts.strict_roles, "text", spanning=False)
        if not facts.needs_reasoning_content:
            return request
        mends_calls = parts.as_given is None
        return replace(request, messages=[_with_reasoning_content(raw, mends_calls) for raw in request.messages])

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def _with_reasoning_content(raw: Raw, mends_calls: bool) -> Raw:
    """Adds the empty field to our own replies and, if `mends_calls`, to calls that came without any reasoning."""
    if raw != ASSISTANT_BRIDGE and not (mends_calls and _TOOL_CALLS.search(raw)):
        return raw
    message = decode(raw)
    if message["role"] != "assistant" or message.get("reasoning_content") is not None or _reasoning(message):
        return raw
    return Raw(encode(message | {"reasoning_content": ""}))


def _check_calls(message: Json) -> None:
    if message.get("tool_calls") is not None:
        for at, call in checks.objects(message["tool_calls"], "tool_calls"):
            checks.check_strings(call, at, "id")
            body, _ = _fields(call)
            _check_named(call.get(body), at + body)
    if message.get(_LEGACY) is not None:
        _check_named(message[_LEGACY], _LEGACY)


def _check_named(body: Any, path: str) -> None:
    if not isinstance(body, dict):
        raise BadMessage(path, "must be an object")
    checks.check_strings(body, path + ".", "name")


def _fields(call: Json) -> tuple[str, str]:
    """The key of the call's body, and the key of the arguments in that."""
    kind = call.get("type")
    if isinstance(kind, str) and kind != "function" and isinstance(call.get(kind), dict):
        return kind, "input" if kind == "custom" else "arguments"
    return "function", "arguments"


def _calls(message: Json) -> tuple[Call, ...]:
    calls = []
    for call in message.get("tool_calls") or ():
        body, arguments = _fields(call)
        calls.append(Call(call["id"], call[body]["name"], as_text(call[body].get(arguments)), body))
    if not calls and (legacy := message.get(_LEGACY)):
        calls.append(Call(legacy["name"], legacy["name"], as_text(legacy.get("arguments")), _LEGACY))
    return tuple(calls)


def _with_arguments(message: Json, arguments: tuple[str, ...]) -> Json:
    if calls := message.get("tool_calls"):
        changed = [_call_with(call, text) for call, text in zip(calls, arguments, strict=False)]
        return {"tool_calls": changed + calls[len(changed) :]}
    return {_LEGACY: message[_LEGACY] | {"arguments": arguments[0]}} if message.get(_LEGACY) else {}


def _call_with(call: Json, arguments: str) -> Json:
    body, key = _fields(call)
    return call | {body: call[body] | {key: arguments}}


def _with_sendable_calls(message: Json) -> Json:
    originals = message.get("tool_calls")
    if not originals:
        return message if originals is None else without(message, "tool_calls")
    calls, sendable = _calls(message), []
    for original, call, call_id in zip(originals, calls, ids_within_message(calls), strict=True):
        if call_id is not None:
            body, key = _fields(original)
            arguments = sendable_arguments(call.arguments) if body == "function" else call.arguments
            mended = original[body] | {"name": call.name if call.name.strip() else UNNAMED, key: arguments}
            sendable.append(original | {"id": call_id, body: mended})
    return message if sendable == originals else message | {"tool_calls": sendable}


def _reasoning(message: Json) -> Item | None:
    """Reads a reply's reasoning once, though gateways give it both as text and as signed blocks."""
    text = next((as_text(message[key]) for key in _REASONING_TEXT if message.get(key)), "")
    blocks = [message[key] for key in _REASONING_BLOCKS if message.get(key)]
    if not blocks:
        return Item("reasoning", text) if text else None
    readable, opaque_size = read_unknown(blocks)
    return Item("reasoning", text or readable, opaque_size=max(0, opaque_size - len(text)))
