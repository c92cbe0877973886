"""Puts an Anthropic request together: neighbours of one role become one turn."""

from collections.abc import Sequence

from msgspec import Raw, Struct
from msgspec.json import decode, encode
from msgspec.structs import replace

from sidecar.dialects import markers
from sidecar.dialects.anthropic_blocks import COMPACTION, blocks_of, read_block, read_message, results_first, with_ids
from sidecar.dialects.base import ASSISTANT_BRIDGE, USER_BRIDGE, raw_message, system_of
from sidecar.dialects.call_ids import renamed_parts
from sidecar.dialects.content import as_parts
from sidecar.dialects.interface import Json, Parts, Request
from sidecar.history.items import REPLY_KINDS, Entry, Item, may_be_marked


class _Turn(Struct, gc=False):
    """One message to send, made of the entries `members`. If `results_only`, a server tool's result is due."""

    role: str
    members: list[int]
    results_only: bool = False
    bridge: Raw | None = None


def render(parts: Parts) -> Request:
    moved = [entry for entry in parts.preamble if _moves_to_system(entry)]
    moved_ids = {entry.id for entry in moved}
    front = [*(entry for entry in parts.preamble if entry.id not in moved_ids), *parts.head]
    body = list(parts.entries) if parts.as_given is None else _with_later_results(parts.entries)
    if parts.head:
        front, body = _compactions_first(front, body)
    entries = [*front, *body]
    for at, ids in renamed_parts(entries).items():
        entries[at] = replace(entries[at], raw=Raw(encode(with_ids(decode(entries[at].raw), ids))))
    count = len(entries)
    if parts.closing and not parts.closing.isspace():
        entries.append(Entry(0, raw_message("user", parts.closing), 0, items=(Item("user"),)))
    turns = _turns(entries, parts)

    frame = replace(parts.frame, system=_system(parts.frame.system, moved))
    raws = [entry.raw for entry in entries]
    fixed = markers.frame_markers(frame)
    forwarded = markers.keep_newest(raws, markers.CAP - len(fixed)) if markers.any_marked(entries) else []
    has_markers = bool(fixed or forwarded)
    may_begin = parts.as_given is None or parts.cache_markers == "always"
    lacks_ours = parts.head if has_markers else may_begin
    if parts.cache_markers != "forward" and lacks_ours:
        # A longer-lived marker may not follow a shorter-lived one, so ours take after the host's nearest.
        marker = [*forwarded, *reversed(fixed), markers.DEFAULT][0]
        places = [] if forwarded else _request_ends(turns, count)
        # The last message of the head is the ledger, which changes at every rewrite. What precedes it does not.
        stable = len(front) - 1 - bool(parts.head)
        if stable >= 0 and not any(map(may_be_marked, raws[: stable + 1])):
            places.append(stable)
        places = [at for place in places if (at := _markable(entries, place)) >= 0]
        for at in list(dict.fromkeys(places))[: max(0, markers.CAP - len(fixed) - len(forwarded))]:
            raws[at] = _marked(raws[at], marker)
        if not has_markers:
            frame = replace(frame, system=_marked_system(frame.system))
    return Request(_messages(turns, entries, raws), system_of(frame))


def _moves_to_system(entry: Entry) -> bool:
    """Whether an entry of the preamble is system text and no more. No such message may come first."""
    if entry.kind != "system" or not entry.is_verbatim:
        return entry.kind == "system"
    message = decode(entry.raw)
    is_text = all(block["type"] == "text" and block["text"] for block in blocks_of(message))
    return entry.turn == 0 and is_text and not (message.get("output_config") or message.get("clear_at"))


def _with_later_results(entries: Sequence[Entry]) -> list[Entry]:
    """Sends the later results of a running call as results, while the request holds that call."""
    restored = list(entries)
    for at, entry in enumerate(entries):
        if entry.as_sent:
            items = read_message(decode(entry.as_sent))
            running = {item.call_id for earlier in entries[:at] for item in earlier.items if item.running}
            if {item.call_id for item in items} <= running | {item.call_id for item in entry.items} | {None}:
                restored[at] = replace(entry, raw=Raw(entry.as_sent.encode()), items=items)
    return restored


def _compactions_first(front: list[Entry], body: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Puts the provider's summary before our messages, which it would otherwise hide from the model."""
    if body and body[0].items[0].subject == COMPACTION:
        first, message = body[0], decode(body[0].raw)
        block, *rest = blocks_of(message)
        front = [*front, replace(first, raw=raw_message("assistant", [block]), items=first.items[:1])]
        remainder = replace(first, raw=Raw(encode(message | {"content": rest})), items=first.items[1:])
        body = [remainder, *body[1:]] if rest else body[1:]
    return sorted(front, key=lambda entry: entry.items[0].subject != COMPACTION), body


def _system(given: Raw, moved: Sequence[Entry]) -> Raw:
    if not moved:
        return given
    blocks = [_as_text_block(block) for entry in moved for block in as_parts(decode(entry.raw).get("content"))]
    return Raw(encode([*as_parts(decode(given)), *blocks]))


def _as_text_block(block: Json) -> Json:
    """Turns a block into text, which is all that the system text can hold."""
    if block["type"] == "text":
        return block
    return {"type": "text", "text": read_block("system", block).text.strip() or "[An attachment is left out.]"}


def _turns(entries: Sequence[Entry], parts: Parts) -> list[_Turn]:
    """Groups entries into turns. Each depends only on those before it, so appending changes no earlier turn."""
    turns: list[_Turn] = []
    last, before = _Turn("", []), None
    is_unbroken = parts.as_given is not None  # No gap of ours lies among the settings since `before`.
    awaited: set[str | None] = set()
    for at, entry in enumerate(entries):
        first = entry.items[0]
        role = "assistant" if first.kind in REPLY_KINDS else "user"
        as_given = is_unbroken and parts.were_neighbours(entries[at - 1] if at else None, entry)
        if first.kind == "system":
            if first.verbatim and not first.text:  # Settings alone take no turn, and may stand anywhere.
                turns.append(_Turn("system", [at]))
                is_unbroken = as_given
                continue
            if first.verbatim or as_given or (not last.results_only and _allows_system(before, last.role)):
                role = "system"
        if role == last.role and last is turns[-1] and _joins(before, entry, last, as_given):
            last.members.append(at)
        else:
            results_only = first.kind == "tool_result" and (bool(awaited) or last.results_only)
            bridge = None if as_given else _bridge(before, last.role, entry, role)
            if role != last.role:
                awaited.clear()
            turns.append(last := _Turn(role, [at], results_only, bridge))
        before, is_unbroken = entry, parts.as_given is not None
        for item in entry.items:
            if item.kind == "backend_tool_call":
                awaited.update(call.id for call in item.calls)
                awaited.discard(item.call_id)
    return turns


def _joins(before: Entry | None, entry: Entry, turn: _Turn, as_given: bool) -> bool:
    """Whether a message becomes part of the turn before it, which has the same role."""
    if turn.results_only and entry.kind != "tool_result":
        return True
    return not (as_given or (turn.role == "system" and before and (before.is_verbatim or entry.is_verbatim)))


def _bridge(before: Entry | None, its_role: str, entry: Entry, role: str) -> Raw | None:
    if role == "assistant" and before is None:
        opens = entry.items[0].subject == COMPACTION or (entry.items[0].verbatim and entry.id > 0 and not entry.turn)
        return None if opens else USER_BRIDGE
    if role == "system":
        return None if _allows_system(before, its_role) else USER_BRIDGE
    return ASSISTANT_BRIDGE if (its_role, role) == ("system", "user") else None


def _allows_system(before: Entry | None, its_role: str) -> bool:
    return before is not None and (its_role != "assistant" or before.items[-1].call_id is not None)


def _markable(entries: Sequence[Entry], at: int) -> int:
    """The nearest entry at or before `at` that we may put a marker on, or -1."""
    while at >= 0 and entries[at].items[-1].verbatim and entries[at].kind != "tool_result":
        at -= 1
    return at


def _request_ends(turns: Sequence[_Turn], count: int) -> list[int]:
    """The last entry of this request, and that of the one before: a marker looks back only 20 blocks."""
    reply = next((turn for turn in reversed(turns) if turn.role == "assistant"), None)
    return [at for at in (count - 1, reply.members[0] - 1 if reply else -1) if at >= 0]


def _marked(raw: Raw, marker: Json) -> Raw:
    message = decode(raw)
    blocks = as_parts(message.get("content"))
    return Raw(encode(message | {"content": blocks})) if markers.mark_last(blocks, marker) else raw


def _marked_system(system: Raw) -> Raw:
    """Marks the system text if it is a list. A string stays one, since a host may count on that."""
    if not bytes(system).startswith(b"["):
        return system
    blocks = decode(system)
    return Raw(encode(blocks)) if markers.mark_last(blocks, markers.DEFAULT) else system


def _messages(turns: Sequence[_Turn], entries: Sequence[Entry], raws: Sequence[Raw]) -> list[Raw]:
    messages: list[Raw] = []
    for turn in turns:
        if turn.bridge is not None:
            messages.append(turn.bridge)
        first = turn.members[0]
        changes_role = entries[first].items[0].kind == "system" and turn.role != "system"
        if len(turn.members) == 1 and not changes_role and not turn.results_only:
            messages.append(raws[first])
        else:
            messages.append(_joined(turn, [decode(raws[at]) for at in turn.members]))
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
