"""Which names the ledger keeps: the most used and the most recent, for the tokens that they take."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sidecar.draft import Draft
from sidecar.history.items import Entry
from sidecar.history.ledger import Ledger, Name

_NAME_HALF_LIFE = 200  # Items: a window or two of work.
_SEEN_WEIGHT = 0.2  # A name that only a tool printed, against 1 for a name that the user or the agent wrote.


def gather_names(draft: Draft, pruned: Sequence[Entry], ledger: Ledger | None = None) -> Ledger:
    """For a prune, which leaves the calls where they are."""
    ledger = draft.history.ledger if ledger is None else ledger
    return replace(ledger, names=ranked_names(draft, ledger, pruned)) if pruned else ledger


def ranked_names(draft: Draft, ledger: Ledger, leaving: Iterable[Entry]) -> tuple[Name, ...]:
    uses = {name.text: (name.item_id, name.weight) for name in ledger.names}
    entries = sorted((entry for entry in leaving if entry.id > 0), key=lambda entry: entry.id)
    capacity = draft.capacity
    # In a backlog, what stays is long enough to count as newer.
    newer = draft.history.tokens if draft.used > 2 * capacity else sum(entry.tokens for entry in entries)
    for entry in entries:
        newer -= entry.tokens
        is_written = entry.is_reply or entry.starts_turn or entry.steer
        if newer > capacity * (2 if is_written else 0.7):
            continue  # In a backlog, names from this long ago would not make the index.
        use = entry.id, 1.0 if is_written else _SEEN_WEIGHT
        for text in entry.names:
            if old := uses.get(text):
                uses[text] = max(entry.id, old[0]), use[1] + _faded(old[1], entry.id - old[0])
            else:
                uses[text] = use
    return _worth_most(uses, min(max(capacity // 100, min(capacity // 60, 640), 50), 2000), draft.session.next_item)


def _worth_most(uses: dict[str, tuple[int, float]], most: int, newest: int) -> tuple[Name, ...]:
    """Per token of the index, roughly. The long names are mostly those of tests, which an agent seldom needs again."""
    fading = {last: _faded(1.0, newest - last) for last in {last for last, _ in uses.values()}}
    worth = {
        text: weight * fading[last] / (8 if len(text) <= 16 or "." in text else len(text) - 8)
        for text, (last, weight) in uses.items()
    }
    kept = sorted(worth, key=worth.__getitem__, reverse=True)[:most]
    return tuple([Name(uses[text][0], text, round(uses[text][1], 2)) for text in kept])


def _faded(weight: float, age: int) -> float:
    return float(weight * 0.5 ** (max(age, 0) / _NAME_HALF_LIFE))
