"""Reads a whole stored session from outside. It takes no lock and changes nothing."""

from typing import NamedTuple

from sidecar.history.state import Session
from sidecar.storage import files
from sidecar.storage.folder import SessionFolder
from sidecar.storage.loading import load, own_mirror
from sidecar.storage.reader import LogReader
from sidecar.storage.snapshots import Checkpoints


class Audit(NamedTuple):
    """`is_torn`: the log ends in a line that is unfinished, or still being written."""

    session: Session
    is_torn: bool


def audit(folder: SessionFolder) -> Audit:
    """Checks and decodes every line. Raises `Damage`, or another `Refusal`."""
    with files.refusing(f"read {folder.log}"):
        # The mirror comes first: a daemon may be writing, and a mirror ahead of the log would count as damage.
        with LogReader(folder.log) as log:
            mirror = own_mirror(folder, log)
        with LogReader(folder.log) as log:
            torn = log.leave_out_torn_line()
            for line in log.after(None):
                line.change()
            state = load(folder, log, mirror, Checkpoints(folder.checkpoints, read_only=True))
    return Audit(state.session, torn is not None)
