"""Frees the disk that an idle session does not need."""

from contextlib import ExitStack
from pathlib import Path

from sidecar.errors import Refusal
from sidecar.storage import files
from sidecar.storage.folder import SessionFolder
from sidecar.storage.listing import save_row
from sidecar.storage.loading import audit


def spare_files(folder: SessionFolder) -> list[Path]:
    """The derived files that only an open session uses. The row and the flat index serve listings and searches."""
    paths = folder.mirror, folder.checkpoints, folder.segments, folder.search
    return [path for path in (*paths, *folder.path.glob(f"*{files.TEMPORARY}")) if path.exists()]


def last_change(folder: SessionFolder) -> float:
    """When the log was last written to. A copy may make that later; an import's old dates do not make it earlier."""
    return folder.log.stat().st_mtime


def is_open(folder: SessionFolder) -> bool:
    try:
        folder.acquire().release()
    except Refusal:
        return True
    return False


def drop_spare_files(folder: SessionFolder, *, dry_run: bool) -> int:
    """Returns the bytes that it frees. Raises `sessionBusy` if the session is open.

    The log is checked whole first, and `Damage` raised, since a repair can make use of the mirror.
    """
    with files.refusing(f"clean {folder.path}"), ExitStack() as cleanup:
        if not spare_files(folder):
            return 0
        cleanup.callback(folder.acquire().release)
        state, paths = audit(folder).state, spare_files(folder)
        size = sum(map(files.size_of, paths))
        if not dry_run:
            save_row(folder.row, state)
            for path in paths:
                files.remove(path)
        return size
