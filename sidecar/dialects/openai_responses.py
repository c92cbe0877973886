"""OpenAI's Responses. Each input item is one message here, and one item."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, decode, encode
from msgspec.structs import replace

from sidecar.dialects import checks
from sidecar.dialects import responses_items as tools
from sidecar.dialects.base import Dialect
from sidecar.dialects.call_ids import paired_calls, renamed_parts
from sidecar.dialects.content import (
    UNNAMED,
    as_text,
    edit_content,
    read_content,
    read_verbatim,
    sendable_arguments,
    without,
    without_blank_text,
)
from sidecar.dialects.interface import BadMessage, Edit, Json, Parts, Request
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.openai_roles import assemble, declares
from sidecar.dialects.responses_items import read_lone
from sidecar.history.injected import SUMMARY
from sidecar.history.items import Call, Entry, Item, Kind
from sidecar_protocol.common import DialectName

_ROLES = ("user", "assistant", "system", "developer")
_FOREIGN_PARTS = checks.CHAT_PARTS | checks.ANTHROPIC_PARTS | {"text"}
_TRIGGER = "compaction_trigger"
_TEXT_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")


class _Envelope(Struct, gc=False):
    id: Any = None
    type: Any = None


_decode_envelopes = Decoder(list[_Envelope]).decode


class OpenAIResponses(Dialect):
    name: DialectName = "openai-responses"
    reply_spans_messages = True
    array_field = "input"
    system_field: str | None = "instructions"

    def check(self, message: Json) -> None:
        if message.get("type") is not None:
            checks.check_strings(message, "", "type")
        kind = _type(message)
        if kind == "message":
            checks.check_role(message, _ROLES)
            checks.check_no_chat_calls(message)
            _check_fit(message["role"], checks.check_content(message.get("content"), "content", _FOREIGN_PARTS))
        elif kind in _TEXT_ARGUMENTS:
            checks.check_strings(message, "", "call_id", "name")
        elif kind in _TEXT_OUTPUTS:
            if message.get("call_id") is not None or not message.get("name"):  # A named output may stand alone.
                checks.check_strings(message, "", "call_id")
            if isinstance(message.get("output"), list):
                checks.check_content(message["output"], "output", _FOREIGN_PARTS)
        elif kind in _FOREIGN_PARTS or kind in checks.RESPONSES_PARTS:
            raise BadMessage("type", f"is {kind!r}, which is a part of a message and not an item")
        elif kind != "item_reference":
            tools.check(message)

    def parse(self, message: Json) -> tuple[Item, ...]:
        kind = _type(message)
        if kind == "message":
            role: Kind = "system" if message["role"] == "developer" else message["role"]
            return (read_verbatim(role, message) if declares(message) else read_content(role, message.get("content")),)
        if kind == "reasoning":
            return (_reasoning(message),)
        if _is_paired(message):
            return (tools.read_output(message) if tools.is_output(message) else tools.read_call(message),)
        return (read_lone(kind, message),)

    def clean(self, message: Json) -> Json | None:
        if not isinstance(message.get("id"), str | None):
            message = without(message, "id")
        kind = _type(message)
        if kind == "message":
            content = without_blank_text(message.get("content"))
            return _with(message, "content", content) if content or declares(message) else None
        if key := _TEXT_ARGUMENTS.get(kind):
            arguments = (sendable_arguments if kind == "function_call" else as_text)(message.get(key))
            return _with(_with(message, key, arguments), "name", message["name"].strip() or UNNAMED)
        if kind in _TEXT_OUTPUTS:
            output = message.get("output")
            return _with(
                message, "output", without_blank_text(output) or "" if tools.is_content(output) else as_text(output)
            )
        return None if tools.answers_no_call(message) else message

    def is_tolerated(self, message: Json, model: str) -> bool:
        """Tolerates empty text."""
        text = message.get("content" if _type(message) == "message" else "output")
        is_text = _type(message) in ("message", *_TEXT_OUTPUTS) and text is not None and tools.is_content(text)
        return is_text and isinstance(message.get("id"), str | None)

    def edit(self, message: Json, edits: Mapping[int, Edit]) -> Json | None:
        edit = edits.get(0, Edit())
        if edit.remove:
            return self.user_message(edit.text) if edit.text else None
        if _type(message) == "message":
            text_type = "output_text" if message["role"] == "assistant" else "input_text"
            message = message | {"content": edit_content(message.get("content"), edit, text_type)}
        elif _is_paired(message) and tools.is_output(message):
            message = tools.edit_output(message, edit)
        elif _is_paired(message) and edit.arguments:
            message = tools.edit_call(message, edit.arguments[0])
        return self.clean(message)

    def detached(self, message: Json) -> Json | None:
        """Removes the `id` that ties an item to its reasoning. The provider's own items need one, and go."""
        if "id" not in message:
            return message
        item = self.parse(message)[0]
        if item.kind == "assistant" and not _type(message).endswith(("message", "_call")):
            return message  # Nothing says that an unknown type can.
        if item.kind == "assistant" or message.get("type") == "tool_search_call":
            return without(message, "id")
        return message if item.verbatim else None

    def result_message(self, call: Call, text: str) -> Json:
        return tools.output_for(call, text)

    def render(self, parts: Parts, facts: ModelFacts) -> Request:
        entries = [*parts.preamble, *parts.entries]
        envelopes = _decode_envelopes(b"[%b]" % b",".join([entry.raw for entry in entries]))
        trigger = _final_trigger(parts, envelopes)
        if any(envelope.type == _TRIGGER for envelope in envelopes):
            entries = [entry for entry, each in zip(entries, envelopes, strict=True) if each.type != _TRIGGER]
            envelopes = [each for each in envelopes if each.type != _TRIGGER]
        entries = _with_matching_outputs(entries, envelopes)
        entries = _without_dangling_reasoning(_with_unique_item_ids(entries, envelopes))
        for at, ids in renamed_parts(entries).items():
            item = decode(entries[at].raw)
            entries[at] = _holding(entries[at], item | {tools.id_key(item): ids[0]})
        leading = {entry.id for entry in parts.preamble}
        count = sum(entry.id in leading for entry in entries[: len(parts.preamble)])
        parts, entries = replace(parts, preamble=entries[:count]), entries[count:]
        entries = _in_order_of_arrival(entries, everything=parts.as_given is not None and not facts.strict_roles)
        request = assemble(parts, entries, facts.strict_roles, "input_text", spanning=True)
        return replace(request, messages=request.messages + trigger) if trigger else request

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        # Strict is the default here, and refuses a schema with optional properties.
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}


def _final_trigger(parts: Parts, envelopes: Sequence[_Envelope]) -> list[Raw]:
    """The host's order to compact, which must be the last item. One that other items of the host's follow is spent."""
    entries = zip(reversed([*parts.preamble, *parts.entries]), reversed(envelopes), strict=True)
    newest = next(((entry, envelope) for entry, envelope in entries if entry.id > 0), None)
    return [newest[0].raw] if newest and newest[1].type == _TRIGGER and not parts.asks_for_summary else []


def _check_fit(role: str, parts: list[tuple[str, Json]]) -> None:
    wrong = "input_" if role == "assistant" else ("output_", "refusal")
    for at, part in parts:
        if part["type"].startswith(wrong):
            raise BadMessage(at + "type", f"cannot be {part['type']!r} where the role is {role}")


def _type(item: Json) -> str:
    """Returns an item's type, which is optional on a message and on a reference."""
    return item.get("type") or ("item_reference" if _is_reference(item) else "message")


def _is_reference(item: Json) -> bool:
    return "role" not in item and "content" not in item and isinstance(item.get("id"), str)


def _is_paired(item: Json) -> bool:
    return _type(item) not in ("message", "reasoning", "item_reference") and tools.is_paired(item)


def _with(item: Json, key: str, value: Any) -> Json:
    return item if item.get(key) == value else item | {key: value}


def _holding(entry: Entry, item: Json) -> Entry:
    return replace(entry, raw=Raw(encode(item)))


def _reasoning(item: Json) -> Item:
    lists = [parts for key in ("summary", "content") if isinstance(parts := item.get(key), list)]
    text = "\n".join(as_text(part.get("text")) for parts in lists for part in parts if isinstance(part, dict))
    return Item("reasoning", text, opaque_size=len(as_text(item.get("encrypted_content"))))


def _without_dangling_reasoning(entries: Sequence[Entry]) -> list[Entry]:
    """Drops reasoning that lacks the item it led to, as in an interrupted reply."""
    kept: list[Entry] = []
    for entry in reversed(entries):
        if entry.items[0].kind != "reasoning" or (kept and kept[-1].is_reply):
            kept.append(entry)
    return kept[::-1]


def _in_order_of_arrival(entries: list[Entry], *, everything: bool) -> list[Entry]:
    """Puts outputs back where they arrived, since this API takes one anywhere after its call.

    The outputs of async calls always stand where they arrived. Nothing comes between reasoning and what it led to.
    """
    late = {call.id for entry in entries for call in entry.items[0].calls if call.is_async}
    if not (everything or late):
        return entries
    places, place, newest, after_reasoning = [], 0, 0, False
    for entry in entries:
        item = entry.items[0]
        if entry.id > 0 and not after_reasoning and (everything or item.call_id in late):
            place = entry.id
        elif not (everything or after_reasoning or entry.synthetic == SUMMARY):  # That stands before older items.
            place = newest = max(newest, entry.id)
        places.append(place)
        after_reasoning = item.kind == "reasoning"
    return [entries[at] for at in sorted(range(len(entries)), key=places.__getitem__)]


def _with_matching_outputs(entries: Sequence[Entry], envelopes: Sequence[_Envelope]) -> list[Entry]:
    """Rewrites each output whose type is not its call's, which the provider would take for no answer."""
    matching = list(entries)
    for call, places in paired_calls(entries):
        for at, _ in places[1:]:
            item = entries[at].items[0]
            if item.kind == "tool_result" and not tools.fits(envelopes[at].type, call):
                matching[at] = _holding(entries[at], tools.output_for(call, item.text, succeeded=not item.failed))
    return matching


def _with_unique_item_ids(entries: Sequence[Entry], envelopes: Sequence[_Envelope]) -> list[Entry]:
    """Removes a repeated `id` from messages and calls, where it is optional, and drops other repeats."""
    seen: set[str] = set()
    kept: list[Entry] = []
    lost_reasoning = False
    for entry, envelope in zip(entries, envelopes, strict=True):
        item_id = envelope.id if entry.kind != "tool_result" else None
        lost_reasoning &= entry.is_reply
        if not isinstance(item_id, str):
            kept.append(entry)
        elif entry.kind in ("assistant", "user", "system") and (item_id in seen or lost_reasoning):
            kept.append(_holding(entry, without(decode(entry.raw), "id")))
        elif item_id in seen:
            lost_reasoning |= entry.kind == "reasoning"
        else:
            seen.add(item_id)
            kept.append(entry)
    return kept
