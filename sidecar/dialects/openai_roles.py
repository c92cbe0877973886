"""Puts a request together for both OpenAI dialects, where each message stands alone unless roles must alternate."""

from collections.abc import Sequence

from msgspec import Raw
from msgspec.json import decode, encode

from sidecar.dialects import markers
from sidecar.dialects.base import ASSISTANT_BRIDGE, USER_BRIDGE, raw_message, system_of
from sidecar.dialects.content import TEXT_TYPES, as_parts, without
from sidecar.dialects.interface import Json, Parts, Request
from sidecar.dialects.media import media_of
from sidecar.history.items import Entry, Item

_OWN = 0
_PLAIN_FIELDS = ("role", "content", "name", "type", "id", "status", *markers.KEYS)


def declares(message: Json) -> bool:
    """Whether it is a system message that carries something besides text, such as tools or a setting."""
    if message["role"] not in ("system", "developer"):
        return False
    content = as_parts(message.get("content"))
    if message.get("tools") or any(part["type"] not in TEXT_TYPES and not media_of(part) for part in content):
        return True
    return not content and any(
        isinstance(each, dict | list) and each for each in without(message, *_PLAIN_FIELDS).values()
    )


def assemble(parts: Parts, entries: Sequence[Entry], strict: bool, text_type: str, spanning: bool) -> Request:
    """Renders `parts` with `entries` in place of its own. `spanning` is `reply_spans_messages`."""
    body = list(entries)
    if parts.closing is not None:
        body.append(Entry(_OWN, raw_message("user", parts.closing), 0, items=(Item("user"),)))
    ordered = [*parts.preamble, *parts.head, *body]
    messages = _alternating(ordered, text_type, spanning) if strict else [entry.raw for entry in ordered]
    if parts.as_given is None and markers.any_marked(ordered):
        markers.keep_newest(messages, markers.CAP - len(markers.frame_markers(parts.frame)))
    return Request(messages, system_of(parts.frame))


def _alternating(entries: Sequence[Entry], text_type: str, spanning: bool) -> list[Raw]:
    runs: list[tuple[str, list[Entry]]] = []
    for entry in entries:
        role: str = "assistant" if entry.is_reply else entry.kind
        if entry.kind == "system" and entry.is_verbatim:
            role = "verbatim"
        elif role == "system" and any(earlier not in ("system", "verbatim") for earlier, _ in runs):
            role = "user"
        if runs and runs[-1][0] == role and not (role == "user" and (entry.is_verbatim or runs[-1][1][-1].is_verbatim)):
            runs[-1][1].append(entry)
        else:
            runs.append((role, [entry]))
    messages: list[Raw] = []
    previous = "system"
    for role, run in runs:
        if role == "verbatim":
            messages += [entry.raw for entry in run]
            continue
        if previous in ("tool_result", "user") and role == "user":
            messages.append(ASSISTANT_BRIDGE)
        elif role == "assistant" and (previous == "system" or (previous == role and not spanning)):
            messages.append(USER_BRIDGE)
        if role == "tool_result" or (role == "assistant" and spanning):
            messages += [entry.raw for entry in run]
        elif role == "assistant":
            messages += _replies(run)
        else:
            messages.append(_joined(role, run, text_type))
        previous = role
    return messages


def _replies(run: Sequence[Entry]) -> list[Raw]:
    """Joins neighbouring replies. One with reasoning is bridged instead, as a message has one field for it."""
    messages: list[Raw] = []
    start = 0
    for end, entry in enumerate(run, 1):
        if end == len(run) or "reasoning" in (entry.kind, run[end].kind):
            messages += [USER_BRIDGE, _joined("assistant", run[start:end], "text")]
            start = end
    return messages[1:]


def _joined(role: str, run: Sequence[Entry], text_type: str) -> Raw:
    if len(run) == 1 and run[0].kind != "system":
        return run[0].raw
    originals = [decode(entry.raw) for entry in run]
    if len(run) == 1:
        return run[0].raw if originals[0]["role"] == role else Raw(encode(originals[0] | {"role": role}))
    fields: Json = {key: value for message in originals for key, value in message.items()}
    content = [part for message in originals for part in as_parts(message.get("content"), text_type)]
    return Raw(encode(fields | {"role": role, "content": content}))
