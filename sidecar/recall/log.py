"""What reading the past needs of a session's log, and a way to read one that another process has open."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from sidecar.history.events import Change, Rewound
from sidecar.history.state import Session
from sidecar.storage.folder import SessionFolder
from sidecar.storage.loading import load, own_mirror
from sidecar.storage.originals import Finder, Original
from sidecar.storage.reader import LogReader
from sidecar.storage.replay import replay
from sidecar.storage.snapshots import Checkpoints
from sidecar_protocol.common import IdRanges


class Log(Protocol):
    """The reads that a `Store` and an `UnlockedLog` share."""

    def changes(self, after: int = 0) -> Iterator[Change]: ...

    def originals(self, ids: IdRanges) -> Iterator[Original]: ...

    def state_at(self, revision: int, before_item: int | None = None) -> Session: ...


class UnlockedLog:
    """A log as it was when it was opened. It takes no lock, and changes no file."""

    def __init__(self, reader: LogReader, checkpoints: Checkpoints) -> None:
        self._reader, self._checkpoints = reader, checkpoints

    def changes(self, after: int = 0) -> Iterator[Change]:
        previous = self._reader.find(lambda head: head.revision > after).previous
        return (line.change() for line in self._reader.after(previous))

    def originals(self, ids: IdRanges) -> Iterator[Original]:
        return Finder().originals(self._reader, ids, False)

    def state_at(self, revision: int, before_item: int | None = None) -> Session:
        return replay(self._reader, self._checkpoints, Rewound(revision, before_item)).session


@contextmanager
def unlocked(folder: SessionFolder) -> Iterator[tuple[Log, Session]]:
    """Gives the log and its newest state."""
    with LogReader(folder.log) as reader:  # First, since a mirror that is ahead of the log counts as damage.
        mirror = own_mirror(folder, reader)
    with LogReader(folder.log) as reader:
        reader.leave_out_torn_line()
        checkpoints = Checkpoints(folder.checkpoints, read_only=True)
        yield UnlockedLog(reader, checkpoints), load(folder, reader, mirror, checkpoints).session
