"""Where to cut the history, and what stays behind the cut all the same."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from msgspec import Struct

from sidecar.compaction.levels import task_of
from sidecar.draft import Draft
from sidecar.history import injected, ranges, rounds
from sidecar.history.items import Entry
from sidecar_protocol.common import IdRanges

_STEERS_PERCENT = 10  # Past this, the oldest steers of a turn live on in the ledger.


class Cut(Struct, frozen=True):
    """A cut between rounds that removes something. `covered` is all before it: `leaving`, `held` and `hoisted`."""

    covered: tuple[Entry, ...]
    leaving: tuple[Entry, ...]
    held: tuple[int, ...]
    hoisted: tuple[int, ...]

    @property
    def index(self) -> int:
        return len(self.covered)

    @property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in self.leaving)

    @property
    def source_ids(self) -> IdRanges:
        return ranges.of(entry.id for entry in self.leaving)


def before_tail(draft: Draft, tail_tokens: int, keep_recent: int) -> Cut | None:
    """The tail is the most whole rounds within `tail_tokens`, and at least `keep_recent` messages."""
    entries = draft.history.entries
    points = rounds.cut_points(entries, draft.spans)
    before = [0, *accumulate(entry.tokens for entry in entries)]
    by_size = points[bisect_left(points, before[-1] - tail_tokens, key=before.__getitem__)]
    appended = [index for index, entry in enumerate(entries) if entry.id > 0]
    latest = appended[-min(keep_recent, len(appended))] if keep_recent and appended else len(entries)
    newest_round = next(rounds.newest_first(entries, draft.spans), None)
    if newest_round and any(exchange.answerer is None for exchange in newest_round.exchanges):
        latest = min(latest, newest_round.start)  # Its tools are still running.
    return _at(draft, points[max(bisect_right(points, min(by_size, latest)) - 1, 0)])


def through(draft: Draft, entry_id: int) -> Cut | None:
    """At the end of the round that holds this entry."""
    entries = draft.history.entries
    index = next((index for index, entry in enumerate(entries) if entry.id == entry_id), None)
    if index is None:
        return None
    return _at(draft, next(point for point in rounds.cut_points(entries, draft.spans) if point > index))


def _at(draft: Draft, index: int) -> Cut | None:
    covered = draft.history.entries[:index]
    held = _held(draft)
    standing = [entry.items for entry in draft.history.preamble]
    hoisted = []
    for entry in covered:
        if injected.is_standing(entry) and entry.items not in standing:
            standing.append(entry.items)
            hoisted.append(entry.id)
    leaving = tuple(entry for entry in covered if entry.id not in held and entry.id not in hoisted)
    if not any(entry.id > 0 for entry in leaving):
        return None
    return Cut(
        tuple(covered), leaving, tuple(e.id for e in covered if e.id in held and e.id not in hoisted), tuple(hoisted)
    )


def _held(draft: Draft) -> set[int]:
    """The task, its steers and the user's pinned messages stay as the messages that they are, images and all."""
    entries, task = draft.history.entries, task_of(draft.history)
    pinned = {pin.item_id for pin in draft.history.pins}
    held = {entry.id for entry in entries if entry.kind == "user" and (entry is task or entry.id in pinned)}
    allowance = draft.share(_STEERS_PERCENT)
    for entry in reversed(entries):
        if entry is task:
            break
        if entry.steer and entry.kind == "user" and entry.tokens <= allowance:
            held.add(entry.id)
            allowance -= entry.tokens
    return held
