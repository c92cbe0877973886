"""Reads a session's newest state: from the mirror and the log's tail where it can, and never past damage."""

from collections import deque
from typing import NamedTuple

from sidecar.errors import Refusal
from sidecar.storage import files, snapshots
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
    """Returns the newest state. Raises `Damage` if the log needs repair."""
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


class Audit(NamedTuple):
    """What reading a whole log found. It `is_torn` if its last line is unfinished, or still being written."""

    state: Snapshot
    is_torn: bool


def audit(folder: SessionFolder) -> Audit:
    """Checks and decodes every line, without a lock or a change. Raises `Damage`, or another `Refusal`."""
    with files.refusing(f"read {folder.log}"):
        # The mirror comes first: a daemon may be writing, and a mirror ahead of the log would count as damage.
        with LogReader(folder.log) as log:
            mirror = own_mirror(folder, log)
        with LogReader(folder.log) as log:
            torn = log.leave_out_torn_line()
            for line in log.after(None):
                line.change()
            state = load(folder, log, mirror, Checkpoints(folder.checkpoints, read_only=True))
    return Audit(state, torn is not None)
