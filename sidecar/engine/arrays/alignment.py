"""Lines up an agent's own array with the transcript, for sessions with the option `passthrough`.

Such an agent never adopts our request, so its array differs from the transcript only where the agent has changed it.
"""

import re
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct, UnsetType

from sidecar.dialects.base import Dialect, Setup
from sidecar.dialects.fingerprints import TELLING_CHARS, Fingerprint, common_prefix, past_greeting, rounds_in
from sidecar.draft import Draft
from sidecar.engine.arrays.edits import ArrayView, Past, Transcript, leading_entries
from sidecar.engine.parse_messages import parse_message
from sidecar.history import injected, ranges, tools
from sidecar.history.items import Item
from sidecar.history.state import NULL
from sidecar_protocol.context import ArrayParams, MatchResult, Relation

_MANY_ROUNDS = 4  # Some agents keep a greeting or the first round when they compact, which then looks like a rewind.
_MOST_ASIDE = 3  # Messages. More than this without a reply is a conversation whose replies the host does not keep.
_RANDOM_ID = re.compile(r"[A-Za-z0-9]{12}")
_PLACEHOLDER = re.compile(r"^\s*[\[(<]\s*[^\W\d]|clear|truncat|omit|remov|mask|prun|elid|\.\.\.|…", re.IGNORECASE)


class Alignment(Struct, frozen=True):
    """An array beside the transcript: they have `shared` messages in common, after the `leading` ones."""

    dialect: Dialect
    messages: list[Raw]
    leading: list[Fingerprint]
    body: list[Fingerprint]
    stored: ArrayView
    shared: int

    @property
    def new(self) -> list[Fingerprint]:
        return self.body[self.shared :]

    @property
    def missing(self) -> list[Fingerprint]:
        """The stored messages that the array lacks."""
        return self.stored.fingerprints[self.shared :]

    @property
    def shares_a_reply(self) -> bool:
        return _has_reply(past_greeting(self.body[: self.shared]))

    @property
    def keeps_newest_reply(self) -> bool:
        """Whether the newest stored reply has moved up, as when an agent removes older messages."""
        stored = self.stored.fingerprints
        at = max((at for at, each in enumerate(stored) if each.is_reply), default=0)
        if at <= self.shared or stored[at] not in self.body[self.shared : at]:
            return False
        now_at = self.body.index(stored[at], self.shared)
        items = parse_message(self.dialect, self.message(now_at), len(self.leading) + now_at).items
        is_telling = any(item.calls or len(item.text) >= TELLING_CHARS for item in items)
        return is_telling or self.body[now_at - 1 : now_at] == [stored[at - 1]]

    @property
    def lacks_a_reply(self) -> bool:
        """A prefill is none: the last request ended in the start of a reply, where the array now has a whole one."""
        completes_prefill = self.shared > 0 and len(self.missing) == 1 and _has_reply(self.new[:1])
        return _has_reply(self.missing) and not completes_prefill

    @property
    def restarts(self) -> bool:
        """Whether the array has left the stored conversation behind, rather than gone back in it."""
        keeps_only_opening = rounds_in(self.body[: self.shared]) == 1 and rounds_in(self.missing) >= _MANY_ROUNDS
        return self.lacks_a_reply and (self.keeps_newest_reply or keeps_only_opening or not self.shares_a_reply)

    def message(self, at: int) -> Raw:
        return self.messages[len(self.leading) + at]


def align(draft: Draft, messages: list[Raw], transcript: Transcript, past: Past) -> Alignment:
    """Finds what the array shares. A message revised in place counts, if a shared reply comes with or after it."""
    leading, body = transcript.split(messages)
    stored = transcript.view(draft.history, past)
    shared = common_prefix(body, stored.fingerprints)
    for at in range(shared, min(len(body), len(stored.ids))):
        item_id, raw = stored.ids[at], messages[len(leading) + at]
        is_same = body[at] == stored.fingerprints[at]
        if not is_same and transcript.variants.get(item_id) != body[at]:
            (original,) = past.originals(ranges.of([item_id]))
            if not _is_revision(draft.dialect, original.message, raw, len(leading) + at):
                break
            transcript.variants[item_id] = body[at]
        if body[at].is_reply or (is_same and at == shared):
            shared = at + 1
    return Alignment(draft.dialect, messages, leading, body, stored, shared)


def match(draft: Draft, params: ArrayParams, transcript: Transcript, past: Past) -> MatchResult:
    """How an array stands to the session, for a host that must choose the session or spot a side request."""
    aligned = align(draft, params.messages, transcript, past)
    frame, leading = draft.session.frame, aligned.messages[: len(aligned.leading)]
    opening = [entry.raw for entry in leading_entries(draft, aligned.stored.ids)]
    stored = _setup(draft, frame.system, frame.tools, opening)
    given = _setup(draft, params.system, params.tools, leading)
    relation = _relation(draft, aligned, past, stored, given) if aligned.stored.ids else "continues"
    missing, same_system = len(aligned.missing), stored.system == given.system
    return MatchResult(relation, aligned.shared, missing, same_system, aligned.keeps_newest_reply)


def _relation(draft: Draft, aligned: Alignment, past: Past, stored: Setup, given: Setup) -> Relation:
    new, missing = aligned.new, aligned.missing
    goes_on = aligned.shared > 0 and not aligned.lacks_a_reply and _has_reply(new[:1])
    if aligned.restarts or (missing and not (aligned.shares_a_reply or goes_on)):
        if not _has_reply(aligned.stored.fingerprints) and (_has_reply(new) or (given.tools and not stored.tools)):
            return "replaces"
        is_same_agent = all(map(_are_alike, given, stored))
        return "restarts" if is_same_agent and (given.tools or _has_reply(new) or aligned.shared) else "unrelated"
    if stored.tools and not given.tools and rounds_in(new) < 2:
        return "quotes"  # After a second round, the conversation has plainly gone on without its tools.
    if aligned.lacks_a_reply:
        return "branches" if new else "quotes"
    return (
        "quotes"
        if 0 < len(new) <= _MOST_ASIDE and not _has_reply(new) and _only_adds(draft, aligned, past)
        else "continues"
    )


def _only_adds(draft: Draft, aligned: Alignment, past: Past) -> bool:
    """Whether the array is the last request with more after it, in new messages or in the last one."""
    if len(aligned.missing) != 1:
        return not aligned.missing
    (original,) = past.originals(ranges.of(aligned.stored.ids[-1:]))
    index = len(aligned.leading) + aligned.shared
    old, new = (parse_message(draft.dialect, raw, index).items for raw in (original.message, aligned.messages[index]))
    return new[: len(old)] == old


def _is_revision(dialect: Dialect, stored: Raw, given: Raw, index: int) -> bool:
    """Whether `given` is `stored` with results cleared, or other reasoning or notes. The talk must be the same."""
    old, new = (parse_message(dialect, raw, index).items for raw in (stored, given))
    results = ([item for item in items if item.kind == "tool_result"] for items in (old, new))
    return _talk(old) == _talk(new) and all(map(_may_stand_for, *results))


def _may_stand_for(stored: Item, given: Item) -> bool:
    """Without a random id, a twin conversation may have made the same call, so the result must look cleared."""
    old, new = (injected.separate(item.text)[0] for item in (stored, given))
    is_shortened = len(new) < len(old) / 2 or (new.startswith("[") and new.endswith("]"))
    is_ours = old.startswith(new) or _RANDOM_ID.search(given.call_id or "") or _PLACEHOLDER.search(new)
    return new == old or (is_shortened and bool(is_ours))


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


def _are_alike(one: set[str], other: set[str]) -> bool:
    """Whether half of the smaller is in the other. An agent's own compaction can move or shed much of its set-up."""
    return one == other or 2 * len(one & other) >= max(min(len(one), len(other)), 1)


def _has_reply(fingerprints: Sequence[Fingerprint]) -> bool:
    return any(each.is_reply for each in fingerprints)


def _setup(draft: Draft, system: Raw | UnsetType, declared: Raw | UnsetType, leading: Sequence[Raw]) -> Setup:
    decode = msgspec.json.decode
    return draft.dialect.setup(decode(system or NULL), decode(declared or NULL), [decode(raw) for raw in leading])
