"""Lines up an agent's own array with the transcript, for sessions with the option `passthrough`.

Such an agent never adopts our request, so its array differs from the transcript only where the agent has changed it,
or the user has redacted something.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from sidecar.dialects.interface import BadMessage, Dialect
from sidecar.draft import Draft
from sidecar.engine.array_edits import Past
from sidecar.engine.array_matching import Transcript, View, leading_of
from sidecar.engine.arrivals import accepted
from sidecar.engine.fingerprints import Print, canonical, common_prefix
from sidecar.history import injected, ranges, tools
from sidecar.history.items import REDACTED, Item
from sidecar.history.state import NULL
from sidecar_protocol.context import ArrayParams, MatchResult, Relation

_GAP = re.compile(rb'%b|(?<="signature":")(?=")' % re.escape(REDACTED.encode()))


class Alignment(Struct, frozen=True):
    """The array's first `shared` messages, after the `leading` system messages, are the transcript's first."""

    messages: list[Raw]
    leading: list[Print]
    body: list[Print]
    stored: View
    shared: int

    @property
    def new(self) -> list[Print]:
        return self.body[self.shared :]

    @property
    def missing(self) -> list[Print]:
        """The stored messages that the array lacks."""
        return self.stored.prints[self.shared :]

    @property
    def shares_a_reply(self) -> bool:
        return _has_reply(self.body[: self.shared])

    @property
    def keeps_newest_reply(self) -> bool:
        """Whether the newest stored reply has moved up, as when an agent removes older messages."""
        at = max((at for at, each in enumerate(self.stored.prints) if each.is_reply), default=0)
        return at > self.shared and self.stored.prints[at] in self.body[self.shared : at]

    @property
    def restarts(self) -> bool:
        """Whether the array has left the stored conversation behind, rather than gone back in it."""
        return _has_reply(self.missing) and (self.keeps_newest_reply or not self.shares_a_reply)

    def message(self, at: int) -> Raw:
        return self.messages[len(self.leading) + at]


def align(draft: Draft, messages: list[Raw], transcript: Transcript, past: Past) -> Alignment:
    """A message that the agent has revised in place is still that message, if a shared reply comes with or after it."""
    transcript.printer.next_call()
    prints, stored = transcript.printer(messages), transcript.view(draft.history, past)
    leading = leading_of(prints)
    body = prints[len(leading) :]
    shared = common_prefix(body, stored.prints)
    for at in range(shared, min(len(body), len(stored.ids))):
        item_id, raw = stored.ids[at], messages[len(leading) + at]
        is_same = body[at] == stored.prints[at]
        if not is_same:
            if (known := transcript.variants.get(item_id)) is None or known[0] != body[at]:
                (original,) = past.originals(ranges.of([item_id]))
                is_same = is_redacted_copy(original.message, raw)
                if not (is_same or _is_revision(draft.dialect, original.message, raw, len(leading) + at)):
                    break
                known = transcript.variants[item_id] = body[at], is_same
            is_same = known[1]
        if body[at].is_reply or (is_same and at == shared):
            shared = at + 1
    return Alignment(messages, leading, body, stored, shared)


def match(draft: Draft, params: ArrayParams, transcript: Transcript, past: Past) -> MatchResult:
    """How an array stands to the session, for a host that must choose the session or spot a side request."""
    lined_up = align(draft, params.messages, transcript, past)
    relation = _relation(draft, params, lined_up, past) if lined_up.stored.ids else "continues"
    return MatchResult(relation, lined_up.shared, lined_up.keeps_newest_reply)


def is_redacted_copy(stored: Raw, given: Raw) -> bool:
    """Whether `stored` is `given` with some text redacted."""
    if not holds_redaction(stored):
        return False
    first, *middle, last = _GAP.split(canonical(stored))
    text, at = canonical(given), len(first)
    for piece in middle:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.startswith(first) and text[at:].endswith(last)


def holds_redaction(raw: Raw) -> bool:
    return REDACTED.encode() in bytes(raw)


def _relation(draft: Draft, params: ArrayParams, lined_up: Alignment, past: Past) -> Relation:
    new, missing, frame = lined_up.new, lined_up.missing, draft.session.frame
    stored_system, stored_tools = _setup(
        draft.dialect, frame.system, frame.tools, [entry.raw for entry in draft.history.preamble if entry.turn == 0]
    )
    system, tool_names = _setup(draft.dialect, params.system, params.tools, lined_up.messages[: len(lined_up.leading)])
    goes_on = lined_up.shared > 0 and not _has_reply(missing) and _has_reply(new[:1])
    if lined_up.restarts or (missing and not (lined_up.shares_a_reply or goes_on)):
        if not _has_reply(lined_up.stored.prints) and (_has_reply(new) or (tool_names and not stored_tools)):
            return "restarts"  # What is stored was only a side request that came first.
        is_same_agent = _are_alike(system, stored_system) and _are_alike(tool_names, stored_tools)
        return "restarts" if is_same_agent and (tool_names or _has_reply(new) or lined_up.shared) else "unrelated"
    if stored_tools and not tool_names and _rounds(new) < 2:
        return "quotes"  # After a second round, the conversation has plainly gone on without its tools.
    if _has_reply(missing):
        return "branches" if new else "quotes"
    return "quotes" if new and not _has_reply(new) and _only_adds(draft, lined_up, past) else "continues"


def _only_adds(draft: Draft, lined_up: Alignment, past: Past) -> bool:
    """Whether the array is the last request with more after it, in new messages or in the last one."""
    if len(lined_up.missing) != 1:
        return not lined_up.missing
    (original,) = past.originals(ranges.of(lined_up.stored.ids[-1:]))
    index = len(lined_up.leading) + lined_up.shared
    old, new = (accepted(draft.dialect, raw, index).items for raw in (original.message, lined_up.messages[index]))
    return new[: len(old)] == old


def _is_revision(dialect: Dialect, stored: Raw, given: Raw, index: int) -> bool:
    """Agents rewrite old results, reasoning and their own notes. What the user and the model said stays."""
    old, new = (_talk(accepted(dialect, raw, index).items) for raw in (stored, given))
    return old == new


def _talk(items: Sequence[Item]) -> tuple[object, ...]:
    kinds = {item.kind for item in items if item.kind != "reasoning"}
    typed = injected.separate("\n".join(item.text for item in items if item.kind == "user"))[0]
    return (
        kinds - {"user"} or kinds,
        typed.split(),
        "".join(item.text for item in items if item.kind == "assistant").split(),
        [(call.id, call.name, tools.arguments_of(call)) for item in items for call in item.calls],
        [item.call_id for item in items if item.call_id],
    )


def _setup(
    dialect: Dialect, system: Raw | UnsetType, declared: Raw | UnsetType, leading: Sequence[Raw]
) -> tuple[set[str], set[str]]:
    """The lines of the system text and the names of the tools, which tell one agent from another."""
    messages = [msgspec.json.decode(raw) for raw in leading]
    contents = [msgspec.json.decode(system or NULL), *(each.get("content") for each in messages if _is_system(each))]
    try:
        lines = {line for content in contents for line in dialect.system_text(content).splitlines() if line.strip()}
    except BadMessage:
        lines = set()
    lists = [None if declared is UNSET else msgspec.json.decode(declared), *(each.get("tools") for each in messages)]
    return lines, {_tool_name(tool) for each in lists if isinstance(each, list) for tool in each}


def _is_system(message: dict[str, Any]) -> bool:
    return message.get("role") in ("system", "developer")


def _tool_name(tool: Any) -> str:
    match tool:
        case {"name": name} | {"function": {"name": name}} | {"type": name}:
            return str(name)
    return ""


def _are_alike(one: set[str], other: set[str]) -> bool:
    """Whether half of the smaller is in the other. An agent's own compaction can move or shed much of its set-up."""
    return one == other or 2 * len(one & other) >= max(min(len(one), len(other)), 1)


def _has_reply(prints: Sequence[Print]) -> bool:
    return any(each.is_reply for each in prints)


def _rounds(prints: Sequence[Print]) -> int:
    return sum(each.is_reply and not _has_reply(prints[at + 1 : at + 2]) for at, each in enumerate(prints))
