"""One open session's files."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from filelock import BaseFileLock

from sidecar.dialects.registry import parser
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history.apply import Sources, apply_change
from sidecar.history.events import Change, Compacted, Rewound
from sidecar.history.state import History, Session
from sidecar.storage import files, forking, loading, recovery, redaction, snapshots
from sidecar.storage.folder import SessionFolder
from sidecar.storage.lines import Position
from sidecar.storage.listing import save_row
from sidecar.storage.originals import Finder, Original, point_before_item, point_before_turn
from sidecar.storage.reader import Damage, LogReader
from sidecar.storage.replay import replay
from sidecar.storage.snapshots import Checkpoints, Snapshot
from sidecar.storage.writer import LogWriter, NewLog
from sidecar_protocol.common import IdRanges

_logger = logging.getLogger(__name__)
_SMALLEST_LAG = 256 << 10  # A few milliseconds to replay.
_EARLY_AFTER_REWRITE = 8  # Some hosts cause a rewrite at every step, so even these wait for a share of the lag.


class Opened(NamedTuple):
    store: "Store"
    session: Session
    warnings: tuple[str, ...]


def exists(home: Path, session_id: str) -> bool:
    with files.refusing(f"look for session {session_id!r}"):
        return SessionFolder(home, session_id).exists()


def delete_unopened(home: Path, session_id: str) -> None:
    """Deletes a session that is not open, even one that cannot be opened."""
    with files.refusing(f"delete session {session_id!r}"), ExitStack() as cleanup:
        folder = _existing_folder(home, session_id)
        cleanup.callback(folder.acquire().release)
        folder.delete(cleanup.close)


class Store:
    """Reads and writes one open session. Every call blocks, and may come from any thread.

    One call at a time may write. `originals`, `changes`, `compaction` and `fork` may run beside `commit` and `tidy`:
    they share no lock with them, and see the log as it was when they began. `redact`, `delete` and `close` run alone.
    """

    def __init__(self, folder: SessionFolder, lock: BaseFileLock, state: Snapshot, *, is_mirrored: bool) -> None:
        self.folder = folder
        self._lock = lock
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._damage: dict[int, str] = {}
        self._restored: tuple[Rewound, History] | None = None
        self._begin_at(state, is_mirrored=is_mirrored)

    @classmethod
    def create(cls, home: Path, first: Change, session: Session) -> Self:
        folder = SessionFolder(home, session.id)
        with files.refusing(f"create session {session.id!r}"), ExitStack() as on_failure:
            with folder.building() as draft, files.writing(draft / folder.log.name, durable=True) as add:
                position = NewLog(add).add(first, session)
            lock = folder.acquire()
            on_failure.callback(lock.release)
            store = cls(folder, lock, Snapshot(session, position), is_mirrored=False)
            on_failure.pop_all()
        return store

    @classmethod
    def open(cls, home: Path, session_id: str) -> Opened:
        with files.refusing(f"open session {session_id!r}"), ExitStack() as on_failure:
            folder = _existing_folder(home, session_id)
            lock = folder.acquire()
            on_failure.callback(lock.release)
            state, is_mirrored, warnings = _resume(folder)
            folder.remove_leftovers(deep=not is_mirrored)
            store = cls(folder, lock, state, is_mirrored=is_mirrored)
            on_failure.pop_all()
        return Opened(store, state.session, warnings)

    def commit(self, change: Change, session: Session) -> None:
        """Appends a change durably; `session` is the state after it. If this raises, the log is as it was."""
        with files.refusing(f"write to {self.folder.log}"):
            self._writer.append(change, session)
        self._derived.note(change, self._writer.last)

    @property
    def size(self) -> int:
        """The log's bytes."""
        return self._writer.last.end

    @property
    def untidy(self) -> bool:
        return self._derived.has_work

    @property
    def warnings(self) -> tuple[str, ...]:
        """The damage that reads have met since the session was opened. Opening it again repairs that."""
        return tuple(self._damage.values())

    def tidy(self, session: Session) -> None:
        """Writes the derived files that are due. Never raises: the log holds everything without them."""
        if self.untidy:
            self._write_derived(session)

    def close(self, session: Session) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                self._writer.check()
                if not self._derived.is_mirrored:
                    self._write_derived(session)
            self._release()

    def delete(self) -> None:
        with files.refusing(f"delete {self.folder.path}"):
            self.folder.delete(self._release)

    def state_at(self, revision: int, before_item: int | None = None) -> Session:
        """The state after `revision` or, with `before_item`, part-way through that change."""
        newest = self._writer.last.head.revision
        if not 1 <= revision <= newest:
            raise Refusal("invalidParams", f"There is no revision {revision}. The session has 1 to {newest}.")
        with self._reading() as log:
            return replay(log, self._checkpoints, Rewound(revision, before_item)).session

    def restore(self, event: Rewound) -> History:
        restored = self._restored
        if restored is None or restored[0] != event:
            restored = self._restored = event, self.state_at(event.revision, event.before_item).history
        return restored[1]

    def locate(self, session: Session, *, to_turn: int | None = None, before_item: int | None = None) -> Rewound:
        if to_turn is not None and before_item is None:
            return point_before_turn(session.history, self.originals, to_turn)
        if before_item is not None and to_turn is None:
            return point_before_item(session.history, self.originals, before_item)
        raise Refusal("invalidParams", "Give exactly one of toTurn and beforeItem.")

    def originals(self, ids: IdRanges, *, newest_first: bool = False) -> Iterator[Original]:
        with self._reading(past_known_damage=True) as log:
            yield from self._finder.originals(log, ids, newest_first)

    def changes(self, after: int = 0) -> Iterator[Change]:
        with self._reading(past_known_damage=True) as log:
            previous = log.find(lambda head: head.revision > after).previous
            yield from (line.change() for line in log.after(previous))

    def compaction(self, segment_number: int) -> tuple[Compacted, float] | None:
        with self._reading(past_known_damage=True) as log:
            return self._finder.compaction(log, segment_number)

    def position_of(self, revision: int) -> Position:
        with self._reading() as log:
            if (last := self._writer.last).head.revision == revision:
                return last
            if (line := log.find(lambda head: head.revision >= revision).line) is None:
                raise Damage(log.path, log.end)
            return line.position

    def holds(self, position: Position) -> bool:
        with self._reading() as log:
            return log.holds(position)

    def fork(self, session: Session, new_id: str, point: Rewound | None, now: float) -> None:
        fork = self.state_at(point.revision) if point else session.copy()
        change = forking.first_change(session, fork, new_id, point, now)
        through = self.position_of(fork.revision)
        with self._reading(action=f"fork to {new_id!r}") as log:
            apply_change(fork, change, Sources(parser(fork.dialect), self.restore))
            forking.write_fork(self.folder, log, through, change, fork)

    def redact(self, session: Session, text: str, now: float) -> tuple[Session, int]:
        """Removes a text from every file. Returns the new state, and how often it occurred in appended messages."""
        with self._reading(action="redact") as log:
            self._writer.check()

            def replace_log(draft: Path) -> None:
                log.close()
                self._writer.give_way_to(draft)

            redacted = redaction.redact(self.folder, log, text, now, replace_log)
            if redacted is None:
                return session, 0
            state, count = redacted
            self._begin_at(state, is_mirrored=False)
        return state.session, count

    def _begin_at(self, state: Snapshot, *, is_mirrored: bool) -> None:
        self._derived = _DerivedFiles(self.folder, state, is_mirrored=is_mirrored)
        self._writer = LogWriter(self.folder.log, state.position)
        self._finder = Finder()
        self._restored = None

    def _write_derived(self, session: Session) -> None:
        if session.revision != self._writer.last.head.revision:
            return
        self._derived.postpone()
        try:
            self._derived.write(Snapshot(session, self._writer.last, self._writer.check().st_mtime_ns))
        except Exception as error:
            _logger.warning("The derived files of session %s stay behind its log: %s", session.id, error)

    def _release(self) -> None:
        self._writer.close()
        with suppress(OSError):
            self._lock.release()

    @contextmanager
    def _reading(self, *, past_known_damage: bool = False, action: str = "read the log") -> Iterator[LogReader]:
        """Opens a reader. Damage fails the first read that reaches it; later ones may go past, so work can go on."""

        def on_damage(damage: Damage) -> None:
            if not past_known_damage or damage.offset not in self._damage:
                raise damage

        try:
            with files.refusing(action), LogReader(self.folder.log, self._writer.last, on_damage) as log:
                yield log
        except Damage as damage:
            _logger.warning("%s", damage)
            self._damage = self._damage | {damage.offset: str(damage)}
            self._finder = Finder()
            with suppress(OSError):
                files.replace_file(self.folder.repair_due, b"")
            raise


def _existing_folder(home: Path, session_id: str) -> SessionFolder:
    folder = SessionFolder(home, session_id)
    if not folder.exists():
        raise Refusal("unknownSession", f"There is no session {session_id!r}.")
    return folder


def _resume(folder: SessionFolder) -> tuple[Snapshot, bool, tuple[str, ...]]:
    """The newest state, whether the derived files show it, and what had to be set aside."""
    with LogReader(folder.log) as log:
        torn = log.leave_out_torn_line()
        mirror = loading.own_mirror(folder, log)
        try:
            loading.check_if_suspect(folder, log, mirror)
            state = loading.load(folder, log, mirror, Checkpoints(folder.checkpoints))
        except Damage:
            state = None
    if state is None:
        state, warning = recovery.repair(folder, mirror)
        return state, False, (warning,)
    files.discard(folder.repair_due)
    if torn:
        return state, False, (recovery.cut_off(folder, torn),)
    is_mirrored = mirror and mirror.position == state.position and mirror.log_modified == log.status.st_mtime_ns
    return state, bool(is_mirrored) and folder.row.exists(), ()


class _DerivedFiles:
    """Writes the mirror, the row and the checkpoints when they are due, so that no step pays for the whole history.

    The mirror is written once the log has grown by the mirror's own size, which at most doubles the writing.
    """

    def __init__(self, folder: SessionFolder, state: Snapshot, *, is_mirrored: bool) -> None:
        self._folder = folder
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._end = self._mirror_end = self._checkpoint_end = state.position.end
        self._allowed_lag = max(_SMALLEST_LAG, snapshots.size_of(state.session))
        self._is_rewritten = False
        self._milestones: list[ev.Change] = []
        self._is_mirror_due = not is_mirrored
        self.is_mirrored = is_mirrored

    @property
    def has_work(self) -> bool:
        allowed = self._allowed_lag // (_EARLY_AFTER_REWRITE if self._is_rewritten else 1)
        return self._is_mirror_due or self._end - self._mirror_end > allowed

    def note(self, change: ev.Change, position: Position) -> None:
        kinds = set(map(type, change.events))
        self._end, self.is_mirrored = position.end, False
        self._is_rewritten |= ev.Rewritten in kinds
        if ev.Compacted in kinds or ev.Rewound in kinds:
            self._is_mirror_due = True
            self._milestones.append(change)

    def postpone(self) -> None:
        """Marks the work as done, so that what fails is tried again when it next falls due, not at every step."""
        self._mirror_end, self._is_mirror_due, self._is_rewritten = self._end, False, False

    def write(self, state: Snapshot) -> None:
        self._allowed_lag = max(_SMALLEST_LAG, snapshots.size_of(state.session))
        milestones, self._milestones = self._milestones, []
        is_due = any(snapshots.needs_checkpoint(change, self._checkpoints.newest()) for change in milestones)
        if is_due or snapshots.is_long_replay(self._end - self._checkpoint_end, state.session):
            self._checkpoints.save(state, self._end)
            self._checkpoint_end = self._end
        snapshots.write(self._folder.mirror, state)
        save_row(self._folder.row, state)
        self.is_mirrored = True
