"""Where to cut the history, and what stays behind the cut all the same."""

from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import replace

from sidecar.compaction.levels import task_of
from sidecar.draft import Draft
from sidecar.history import injected, ranges, rounds
from sidecar.history.items import Entry
from sidecar.history.state import History
from sidecar_protocol.common import IdRanges

_STEERS_PERCENT = 10  # Past this, the oldest steers of a turn live on in the ledger.
_URGED_TASK_PERCENT = 20
_MOST_ASYNC_CALLS = 32  # An older one is listed in the ledger, with its outcome unknown.


class Cut(Struct, frozen=True):
    """A cut between rounds that removes something. `covered` is all before it: `leaving`, `held` and `hoisted`.

    A message that holds a steer beside its results is `split`: the steer is held, and the results are leaving.
    """

    covered: tuple[Entry, ...]
    leaving: tuple[Entry, ...]
    held: tuple[int, ...]
    hoisted: tuple[int, ...]
    split: tuple[Entry, ...]

    @property
    def index(self) -> int:
        return len(self.covered)

    @property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in self.leaving)

    @property
    def source_ids(self) -> IdRanges:
        return ranges.of({entry.id for entry in self.leaving}.difference(self.held))


def before_tail(draft: Draft, tail_tokens: int, keep_recent: int) -> Cut | None:
    """Cuts before the most whole rounds within `tail_tokens`, keeping at least `keep_recent` messages."""
    entries = draft.history.entries
    points = rounds.cut_points(entries, draft.spans)
    before = [0, *accumulate(entry.tokens for entry in entries)]
    by_size = points[bisect_left(points, before[-1] - tail_tokens, key=before.__getitem__)]
    appended = [index for index, entry in enumerate(entries) if entry.id > 0]
    latest = appended[-min(keep_recent, len(appended))] if keep_recent and appended else len(entries)
    newest_round = next(rounds.newest_first(entries, draft.spans), None)
    if newest_round and _is_unfinished(entries, newest_round):
        latest = min(latest, newest_round.start)
    return _at(draft, points[max(bisect_right(points, min(by_size, latest)) - 1, 0)], points)


def through(draft: Draft, entry_id: int) -> Cut | None:
    """Cuts at the end of the round that holds this entry."""
    entries = draft.history.entries
    if (index := draft.history.index_of(entry_id)) is None:
        return None
    points = rounds.cut_points(entries, draft.spans)
    return _at(draft, points[bisect_right(points, index)], points)


def _is_unfinished(entries: list[Entry], each: rounds.Round) -> bool:
    """Whether the model is still writing, or its tools are still running."""
    return entries[each.end - 1].is_only_reasoning or any(exchange.is_awaited for exchange in each.exchanges)


def _at(draft: Draft, index: int, points: list[int]) -> Cut | None:
    covered = draft.history.entries[:index]
    opening, held = _opening_round(draft, index, points), _held(draft)
    hoisted = {
        entry.id for entry in covered if injected.is_standing(entry) and not (entry.starts_turn and entry.id in held)
    }
    held = (held | opening | _open_async_calls(draft)) - hoisted
    split = tuple(e for e in covered if e.id in held and e.kind == "tool_result" and e.id not in opening)
    results = {entry.id: _results_of(entry) for entry in split}
    leaving = tuple(results.get(e.id, e) for e in covered if e.id in results or not (e.id in held or e.id in hoisted))
    if not any(entry.id > 0 for entry in leaving):
        return None
    return Cut(tuple(covered), leaving, tuple(e.id for e in covered if e.id in held), tuple(sorted(hoisted)), split)


def _results_of(entry: Entry) -> Entry:
    return replace(entry, items=tuple(item for item in entry.items if item.kind == "tool_result"), steer=False)


def _held(draft: Draft) -> set[int]:
    """Returns the ids of the task, its steers and the user's pinned messages, which stay as they are."""
    entries, task = draft.history.entries, task_of(draft.history)
    pinned = draft.history.pinned
    held = {entry.id for entry in entries if entry.kind == "user" and (entry is task or entry.id in pinned)}
    if (urged := _task_behind_nudges(draft.history)) and urged.tokens <= draft.share(_URGED_TASK_PERCENT):
        held.add((task := urged).id)
    allowance = draft.share(_STEERS_PERCENT)
    for entry in reversed(entries):
        if entry is task:
            break
        typed = tuple(item for item in entry.items if item.kind == "user") if entry.steer else ()
        if typed and (tokens := entry.tokens if entry.kind == "user" else draft.cost(typed)) <= allowance:
            held.add(entry.id)
            allowance -= tokens
    return held


def _task_behind_nudges(history: History) -> Entry | None:
    """The latest user message that neither repeats another nor only urges the model on.

    No host says which of its messages are its own, so this one is held beside the newest.
    """
    turns = [entry for entry in history.entries if entry.starts_turn]
    said = Counter([*map(injected.user_words, turns), *(quote.text for quote in history.ledger.user_words)])
    for entry in reversed(turns):
        words = injected.user_words(entry)
        if entry.is_verbatim or not (words and injected.may_be_nudge(words, is_repeat=said[words] > 1)):
            return entry
    return None


def _open_async_calls(draft: Draft) -> set[int]:
    """Returns the entries with open async calls, whose outputs would be refused without them."""
    if not draft.history.open_calls:
        return set()
    exchanges = rounds.exchanges(draft.history.entries, draft.spans)
    askers = [each.asker.id for each in exchanges if each.call.is_async and each.answerer is None]
    return set(askers[-_MOST_ASYNC_CALLS:])


def _opening_round(draft: Draft, index: int, points: list[int]) -> set[int]:
    """Where the open turn must begin with thinking and the tail does not, the turn's newest round that does."""
    entries = draft.history.entries
    first_reply = next((entry for entry in entries[index:] if entry.is_reply), None)
    if draft.rules.facts.reasoning != "turn" or first_reply is None or first_reply.kind == "reasoning":
        return set()
    for start, end in reversed(list(pairwise(points))):
        if entries[start].starts_turn:
            break
        if end <= index and entries[start].kind == "reasoning":
            return {entry.id for entry in entries[start:end]}
    return set()
