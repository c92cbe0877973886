"""Reads a session's newest state: from the mirror and the log's tail where it can, and never past damage."""

from collections import deque

from sidecar.errors import Refusal
from sidecar.storage import snapshots
from sidecar.storage.folder import SessionFolder
from sidecar.storage.reader import Damage, LogReader
from sidecar.storage.replay import replay
from sidecar.storage.snapshots import Checkpoints, Snapshot

_CHECKED_WHOLE = 16 << 20  # Some tens of milliseconds. In a larger log, old damage waits for a read to reach it.


def own_mirror(folder: SessionFolder, log: LogReader) -> Snapshot | None:
    """The mirror, if it was made from this log. It may know of lines that the log has lost."""
    mirror = snapshots.read(folder.mirror)
    is_own = mirror and mirror.session.id == folder.session_id and (not log.header or mirror.position.log == log.id)
    return mirror if is_own else None


def load(folder: SessionFolder, log: LogReader, mirror: Snapshot | None, checkpoints: Checkpoints) -> Snapshot:
    """Raises `Damage` if the log needs repair."""
    if log.header is None:
        raise Damage(log.path, 0)
    state = replay(log, checkpoints, mirror=mirror if mirror and log.holds(mirror.position) else None)
    if mirror and mirror.session.revision > state.session.revision:
        raise Damage(log.path, log.end)
    if state.session.id != folder.session_id:
        message = f"{folder.path} holds the session {state.session.id!r}. Give the folder that name."
        raise Refusal("storageFailed", message)
    return state


def check_if_suspect(folder: SessionFolder, log: LogReader, mirror: Snapshot | None) -> None:
    """Checks every line, unless the log is as the mirror last saw it or too long to check at each start."""
    is_trusted = mirror and (mirror.log_modified == log.status.st_mtime_ns or log.end > _CHECKED_WHOLE)
    if not is_trusted or folder.repair_due.exists():
        deque(log.after(None), maxlen=0)
