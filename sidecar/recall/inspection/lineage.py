"""Which of the logged events led to the present. The log also holds those that a rewind took back."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.history.events import Appended, Change, Compacted, Event, Reduced, Rewound, Undone
from sidecar.history.state import Session
from sidecar.storage.store import Store
from sidecar_protocol.inspection import Reduction

_END = 2**63


class Moment(NamedTuple):
    """Where an event stands: its change, and the last item that this change had appended by then, or 0."""

    revision: int
    item: int


class Lineage:
    """Says whether a moment led to the present, from the first of the given changes on."""

    def __init__(self, changes: Iterable[Change]) -> None:
        rewinds = [
            (change.revision, event if isinstance(event, Rewound) else Rewound(event.revision))
            for change in changes
            for event in change.events
            if isinstance(event, Rewound | Undone)
        ]
        # Backwards, since a rewind may return to a branch that an earlier one left.
        stretches, end = [], Moment(_END, _END)
        for revision, target in reversed(rewinds):
            if revision <= end.revision:
                stretches.append((Moment(revision, 0), end))
                end = Moment(target.revision, target.before_item or _END)
        self._stretches = [(Moment(0, 0), end), *reversed(stretches)]

    def holds(self, moment: Moment) -> bool:
        _, end = self._stretches[bisect_right(self._stretches, moment, key=lambda stretch: stretch[0]) - 1]
        return moment < end

    def left_at(self, moment: Moment) -> int | None:
        """The revision of the rewind that leaves out a moment which the lineage does not hold."""
        return next((start.revision for start, _ in self._stretches if start > moment), None)


def changes_until(store: Store, session: Session, after: int) -> Iterator[Change]:
    """The log may have grown since `session` was taken."""
    return takewhile(lambda change: change.revision <= session.revision, store.changes(after))


def moments(change: Change) -> Iterator[tuple[Moment, Event]]:
    moment = Moment(change.revision, 0)
    for event in change.events:
        if isinstance(event, Appended):
            moment = Moment(change.revision, event.id)
        yield moment, event


def step_of(event: Event, change: Change, last_item: int) -> Reduction | None:
    """Gives the two events that record a reduction the one shape that the wire has for them."""
    if not isinstance(event, Reduced | Compacted):
        return None
    record = event if isinstance(event, Reduced) else event.record
    step = Reduction(
        change.revision,
        change.time,
        last_item,
        record.strategy,
        record.reason,
        record.before,
        record.after,
        record.source_ids,
    )
    if isinstance(event, Compacted):
        done = event.record
        return replace(step, trigger=done.trigger, summary=done.summary, segment=done.segment)
    return step
