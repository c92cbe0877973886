"""Where a session's files are, and how its folder appears and disappears in one step."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from sidecar.errors import Refusal
from sidecar.storage import files
from sidecar_protocol.common import SESSION_ID_PATTERN

_SESSION_ID = re.compile(SESSION_ID_PATTERN)
_RESERVED_BY_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.", re.IGNORECASE)
_NEW, _DELETED = ".new", ".deleted"  # No session id starts with a dot.
_ABANDONED_AFTER_S = 3600  # Creating takes milliseconds; anything this old is no other process's work in progress.


class _Child:
    """A path in a session's folder. It is made on use, since a listing of thousands needs few of them."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: "SessionFolder", _: type) -> Path:
        return folder.path / self._name


class SessionFolder:
    log = _Child("updates.jsonl")
    mirror = _Child("chat_history.jsonl")
    checkpoints = _Child("checkpoints")
    row = _Child("row.json")
    segments = _Child("compaction")
    segment_index = _Child("compaction/INDEX.md")
    flat_index = _Child("search.flat")
    search = _Child("search.sqlite")
    damaged = _Child("damaged")
    repair_due = _Child("repair-due")
    lock = _Child("lock")

    def __init__(self, home: Path, session_id: str) -> None:
        if not _SESSION_ID.match(session_id):
            raise Refusal("invalidParams", f"{session_id[:140]!r} is not a session id.")
        self.home = home
        self.session_id = session_id
        self.path = home.joinpath("sessions", session_id)

    def segment(self, number: int) -> Path:
        return self.segments / f"segment_{number:03}.md"

    def exists(self) -> bool:
        return self._is_occupied() and not self._belongs_to_another_spelling()

    def disk_bytes(self) -> int:
        return files.size_of(self.path)

    def acquire(self) -> BaseFileLock:
        # Not thread-local: the thread that closes a session is seldom the one that opened it.
        lock = FileLock(self.lock, mode=files.FILE_MODE, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            message = (
                f"Session {self.session_id!r} is open in another process. Share one daemon with `sidecar connect`."
            )
            raise Refusal("sessionBusy", message) from None
        return lock

    @contextmanager
    def building(self, inside: Path | None = None) -> Iterator[Path]:
        """A draft that becomes this folder when the block ends.

        A fork is drafted `inside` its origin, so that what a crash leaves of it is redacted and deleted with that.
        """
        if sys.platform == "win32" and _RESERVED_BY_WINDOWS.fullmatch(self.session_id):
            raise Refusal("invalidParams", f"Windows allows no folder named {self.session_id!r}. Choose another id.")
        self._refuse_if_taken()
        files.make_folder(self.path.parent, durable=True)
        self._sweep()
        with files.temporary((inside or self.path.parent) / _NEW) as draft:
            files.make_folder(draft)
            yield draft
            files.sync_folder(draft)
            try:
                self._move_durably(draft, self.path)
            except OSError:
                self._refuse_if_taken()
                if not self.path.exists():
                    raise
                files.remove(self.path)  # Only strays, such as the lock of a process that raced a deletion.
                self._move_durably(draft, self.path)

    def delete(self, release: Callable[[], None]) -> None:
        """Deletes the folder. `release` closes the caller's files in it, and its lock.

        On Windows that must come first. If another process takes the lock meanwhile, its open file stops the rename.
        """
        if not files.OPEN_FILES_CAN_MOVE:
            release()
        with files.temporary(self.path.parent / _DELETED) as grave:
            self._move_durably(self.path, grave)
        release()
        self._sweep()

    def remove_all_but(self, *kept: Path) -> None:
        for path in sorted(self.path.iterdir()):
            if path not in (self.log, self.lock, self.damaged, *kept):
                files.remove(path)
        files.sync_folder(self.path)

    def remove_leftovers(self, *, deep: bool) -> None:
        """Removes temporary files; with `deep`, in the subfolders too. Only the holder of the lock may call this."""
        for folder in (self.path, self.checkpoints, self.segments, self.damaged) if deep else (self.path,):
            for path in folder.glob(f"*{files.TEMPORARY}"):
                files.discard(path)

    def _move_durably(self, source: Path, target: Path) -> None:
        files.rename(source, target)
        try:
            files.sync_folder(self.path.parent)
        except OSError:
            files.rename(target, source)
            raise

    def _sweep(self) -> None:
        """Removes what a crash left of other creations and deletions."""
        for path in self.path.parent.glob(f".*{files.TEMPORARY}"):
            with suppress(OSError):
                if path.name.startswith(_DELETED) or time.time() - path.stat().st_mtime > _ABANDONED_AFTER_S:
                    files.remove(path)

    def _refuse_if_taken(self) -> None:
        if self._is_occupied():
            aside = ", since this disk ignores case" if self._belongs_to_another_spelling() else ""
            raise Refusal("invalidParams", f"The session id {self.session_id!r} is taken{aside}.")

    def _is_occupied(self) -> bool:
        return self.log.exists() or self.mirror.exists()

    def _belongs_to_another_spelling(self) -> bool:
        may_ignore_case = self.path.with_name(self.session_id.swapcase()).exists()
        return may_ignore_case and all(path.name != self.session_id for path in self.path.parent.iterdir())


def stored_folders(home: Path) -> list[SessionFolder]:
    root = home / "sessions"
    names = sorted(path.name for path in root.iterdir()) if root.is_dir() else []
    return [SessionFolder(home, name) for name in names if _SESSION_ID.match(name)]
