"""Turns lines of the log back into a session.

A rewind refers to an earlier state, which may itself follow a rewind. So the lines are read twice: first to learn
which states will be asked for, then to apply them and keep those states in passing. Nothing recurses.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from sidecar.dialects.registry import parser
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history.apply import Sources, apply, start
from sidecar.history.state import History, Session
from sidecar.storage import snapshots
from sidecar.storage.lines import Counters, Line, Position
from sidecar.storage.reader import Damage, LogReader
from sidecar.storage.snapshots import Checkpoints, Snapshot

Edit = Callable[[ev.Event, History], ev.Event | None]
"""Gives the event to apply to this history in place of a logged one."""

NEWEST = ev.Rewound(2**63)


class Replayer:
    """Applies changes to `session`. `rewinds` are all those that the changes will hold."""

    def __init__(self, session: Session, rewinds: Iterable[ev.Rewound]) -> None:
        self.session = session
        self._uses = Counter(rewinds)
        self._ahead = sorted(self._uses, key=lambda target: target.revision, reverse=True)
        self._kept: dict[ev.Rewound, History] = {}
        self._sources = Sources(parser(session.dialect), self._restore)

    def apply(self, change: ev.Change, counters: Counters | None = None, edit: Edit | None = None) -> ev.Change:
        """Applies a change, and returns it as applied. `counters` are its line's, which may skip lost numbers."""
        session, applied = self.session, []
        while self._ahead and self._ahead[-1].revision < change.revision:
            self._keep(self._ahead.pop())
        session.revision, session.updated_at = change.revision, change.time
        with _applying(change.revision):
            for logged in change.events:
                if event := edit(logged, session.history) if edit else logged:
                    if self._ahead and isinstance(event, ev.Appended):
                        self._keep(ev.Rewound(change.revision, event.id))
                    apply(session, event, self._sources)
                    applied.append(event)
        if counters:
            counters.reserve_in(session)
        return ev.Change(change.revision, change.time, tuple(applied))

    def _keep(self, target: ev.Rewound) -> None:
        if self._uses[target] and target not in self._kept:
            self._kept[target] = self.session.history.copy()

    def _restore(self, target: ev.Rewound) -> History:
        self._uses[target] -= 1
        return self._kept[target] if self._uses[target] else self._kept.pop(target)


def replay(
    log: LogReader, checkpoints: Checkpoints, until: ev.Rewound = NEWEST, mirror: Snapshot | None = None
) -> Snapshot:
    """The state at `until`, from the nearest snapshot. Checkpoints that are missing on the way are written."""
    base, rewinds = _plan(log, checkpoints, until, mirror)
    position = base.position if base else None
    with _applying(base.session.revision if base else 0):
        replayer = Replayer(snapshots.with_items(base.session) if base else first_state(log), rewinds)
    saved_revision, saved_end = (position.head.revision, position.end) if position else (0, 0)
    for line in _between(log, position, until.revision):
        position, change = line.position, line.change()
        if change.revision == until.revision and until.before_item is not None:
            replayer.apply(_before_item(change, until.before_item))
            break
        replayer.apply(change, position.head.next)
        is_due = snapshots.needs_checkpoint(change, saved_revision)
        if is_due or snapshots.is_long_replay(position.end - saved_end, replayer.session):
            checkpoints.save(Snapshot(replayer.session, position), log.end)
            saved_revision, saved_end = change.revision, position.end
    if position is None:
        raise Refusal("invalidParams", f"The session has no revision {until.revision}.")
    return Snapshot(replayer.session, position)


def first_state(log: LogReader) -> Session:
    """What the first change applies to."""
    line = next(log.after(None), None)
    match line.change() if line else None:
        case ev.Change(time=time, events=(ev.Created() as created, *_)):
            return start(created, time)
    raise Damage(log.path, 0)


def rewinds_in(lines: Iterable[Line]) -> list[ev.Rewound]:
    candidates = (line.change() for line in lines if b'"rewound"' in line.data)
    return [event for change in candidates for event in change.events if isinstance(event, ev.Rewound)]


def _plan(
    log: LogReader, checkpoints: Checkpoints, until: ev.Rewound, mirror: Snapshot | None
) -> tuple[Snapshot | None, list[ev.Rewound]]:
    """The newest snapshot behind which no later rewind reaches, and those rewinds."""
    rewinds: list[ev.Rewound] = []
    base, unread = mirror or checkpoints.nearest(log, _last_whole_change(until)), until.revision
    while base is not None:
        found = rewinds_in(_between(log, base.position, unread))
        rewinds += found
        unread = base.session.revision
        earliest = min(map(_last_whole_change, found), default=unread)
        if earliest >= unread:
            return base, rewinds
        base = checkpoints.nearest(log, earliest)
    return None, rewinds + rewinds_in(_between(log, None, unread))


def _between(log: LogReader, after: Position | None, revision: int) -> Iterator[Line]:
    if after and after.head.revision >= revision:
        return
    for line in log.after(after):
        if line.position.head.revision <= revision:
            yield line
        if line.position.head.revision >= revision:
            return


def _last_whole_change(point: ev.Rewound) -> int:
    return point.revision if point.before_item is None else point.revision - 1


def _before_item(change: ev.Change, item_id: int) -> ev.Change:
    events = takewhile(lambda event: not (isinstance(event, ev.Appended) and event.id == item_id), change.events)
    return ev.Change(change.revision, change.time, tuple(events))


@contextmanager
def _applying(revision: int) -> Iterator[None]:
    """Turns a failure to apply a line into a refusal: its checksum does not show that its writer made sense."""
    try:
        yield
    except (Damage, OSError):
        raise
    except Exception as error:
        raise Refusal("storageFailed", f"Revision {revision} of the log cannot be applied: {error!r}") from error
