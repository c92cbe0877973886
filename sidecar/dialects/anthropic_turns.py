"""Puts an Anthropic request together: neighbours of one role become one turn."""

from collections.abc import Sequence

from msgspec import Raw, Struct
from msgspec.json import decode, encode
from msgspec.structs import replace

from sidecar.dialects import markers
from sidecar.dialects.anthropic_blocks import read_block, results_first, with_ids
from sidecar.dialects.base import ASSISTANT_BRIDGE, USER_BRIDGE, raw_message, system_of
from sidecar.dialects.call_ids import renamed_parts
from sidecar.dialects.content import as_parts
from sidecar.dialects.interface import Json, Parts, Request
from sidecar.history.cache_markers import may_be_marked
from sidecar.history.items import REPLY_KINDS, Entry, Item

_DEFAULT_MARKER: Json = {"cache_control": {"type": "ephemeral"}}


class _Turn(Struct, gc=False):
    """`members` index the request's entries. In a `results_only` turn a server tool's result is still to come."""

    role: str
    members: list[int]
    results_only: bool = False


def render(parts: Parts) -> Request:
    front = [*(entry for entry in parts.preamble if entry.kind != "system"), *parts.head]
    entries = [*front, *parts.entries]
    for at, ids in renamed_parts(entries).items():
        entries[at] = replace(entries[at], raw=Raw(encode(with_ids(decode(entries[at].raw), ids))))
    count = len(entries)
    if parts.closing and not parts.closing.isspace():
        entries.append(Entry(0, raw_message("user", parts.closing), 0, items=(Item("user"),)))
    turns = _turns(entries)

    frame = replace(parts.frame, system=_system(parts))
    raws = [entry.raw for entry in entries]
    fixed = markers.frame_markers(frame)
    forwarded = markers.keep_newest(raws, markers.CAP - len(fixed)) if markers.any_marked(entries) else []
    if parts.cache_markers == "auto" and (parts.head or not (fixed or forwarded)):
        # A longer-lived marker may not follow a shorter-lived one, so ours take after the host's nearest.
        marker = [*forwarded, *reversed(fixed), _DEFAULT_MARKER][0]
        places = [] if forwarded else _request_ends(turns, count)
        # The last message of the head is the ledger, which changes at every rewrite. What precedes it does not.
        stable = len(front) - 1 - bool(parts.head)
        if stable >= 0 and not any(map(may_be_marked, raws[: stable + 1])):
            places.append(stable)
        for at in list(dict.fromkeys(places))[: max(0, markers.CAP - len(fixed) - len(forwarded))]:
            raws[at] = _marked(raws[at], marker)
        if not (fixed or forwarded):
            frame = replace(frame, system=_marked_system(frame.system))
    return Request(_messages(turns, entries, raws), system_of(frame))


def _system(parts: Parts) -> Raw:
    moved = [decode(entry.raw).get("content") for entry in parts.preamble if entry.kind == "system"]
    if not moved:
        return parts.frame.system
    blocks = [_as_text_block(block) for content in moved for block in as_parts(content)]
    return Raw(encode([*as_parts(decode(parts.frame.system)), *blocks]))


def _as_text_block(block: Json) -> Json:
    """The system text can hold nothing else."""
    if block["type"] == "text":
        return block
    return {"type": "text", "text": read_block("system", block).text.strip() or "[An attachment is left out.]"}


def _turns(entries: Sequence[Entry]) -> list[_Turn]:
    """An entry's place depends only on those before it, so appending never changes an earlier turn."""
    turns: list[_Turn] = []
    last_role = ""
    awaited: set[str | None] = set()
    for at, entry in enumerate(entries):
        kind = entry.items[0].kind
        role = "assistant" if kind in REPLY_KINDS else "user"
        if kind == "system" and last_role and not turns[-1].results_only and _allows_system(entries[at - 1], last_role):
            role = "system"
        if role == last_role:
            turns[-1].members.append(at)
        else:
            turns.append(_Turn(role, [at], bool(awaited) and kind == "tool_result"))
            awaited.clear()
        last_role = role
        for item in entry.items:
            if item.kind == "backend_tool_call":
                awaited.update(call.id for call in item.calls)
                awaited.discard(item.call_id)
    return turns


def _allows_system(before: Entry, its_role: str) -> bool:
    return its_role != "assistant" or before.items[-1].call_id is not None


def _request_ends(turns: Sequence[_Turn], count: int) -> list[int]:
    """The last entry of this request, and that of the one before: a marker looks back only 20 blocks."""
    reply = next((turn for turn in reversed(turns) if turn.role == "assistant"), None)
    return [at for at in (count - 1, reply.members[0] - 1 if reply else -1) if at >= 0]


def _marked(raw: Raw, marker: Json) -> Raw:
    message = decode(raw)
    blocks = as_parts(message.get("content"))
    return Raw(encode(message | {"content": blocks})) if markers.mark_last(blocks, marker) else raw


def _marked_system(system: Raw) -> Raw:
    """A string stays a string, since a host may count on getting one back."""
    if not bytes(system).startswith(b"["):
        return system
    blocks = decode(system)
    return Raw(encode(blocks)) if markers.mark_last(blocks, _DEFAULT_MARKER) else system


def _messages(turns: Sequence[_Turn], entries: Sequence[Entry], raws: Sequence[Raw]) -> list[Raw]:
    messages: list[Raw] = []
    previous = ""
    for turn in turns:
        if not previous and turn.role == "assistant":
            messages.append(USER_BRIDGE)
        elif previous == "system" and turn.role == "user":
            messages.append(ASSISTANT_BRIDGE)
        first = turn.members[0]
        changes_role = entries[first].items[0].kind == "system" and turn.role != "system"
        if len(turn.members) == 1 and not changes_role and not turn.results_only:
            messages.append(raws[first])
        else:
            messages.append(_joined(turn, [decode(raws[at]) for at in turn.members]))
        previous = turn.role
    return messages


def _joined(turn: _Turn, originals: Sequence[Json]) -> Raw:
    blocks = results_first([block for message in originals for block in as_parts(message.get("content"))])
    results = sum(block["type"] == "tool_result" for block in blocks)
    if turn.results_only and results < len(blocks):
        # Holding the user's words back until the next turn would hide them from this call.
        last = blocks[results - 1]
        blocks[results - 1 :] = [last | {"content": [*as_parts(last.get("content")), *blocks[results:]]}]
    fields = {key: value for message in originals for key, value in message.items()}
    return Raw(encode(fields | {"role": turn.role, "content": blocks}))
