"""A file that is still being written, as a stream that has no end."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

_WITNESS_BYTES = 256
_RECHECK_MS = 1000
"""The file is also looked at this often: a write can precede the watch, and a network drive sends no events."""


class Rewritten(Exception):
    """What was read is no longer how the file starts."""


def changes(path: Path) -> Iterator[object]:
    """Yields when the file may have changed. Watches the folder, since saving often replaces the file."""
    import watchfiles  # Late, since it would slow every import.

    return watchfiles.watch(
        path.parent,
        watch_filter=lambda _, changed: Path(changed).name == path.name,
        recursive=False,
        debounce=200,
        rust_timeout=_RECHECK_MS,
        yield_on_timeout=True,
    )


class Tail:
    """Reads a growing file. At its end, `read` calls `wait` and tries again, so half a line is never an error."""

    def __init__(self, path: Path, file: BinaryIO, wait: Callable[[], object]) -> None:
        self._path, self._file, self._wait = path, file, wait
        self._offset, self._last_read = 0, b""

    def read(self, size: int) -> bytes:
        while not (data := self._file.read(size)):
            self._wait()
            if self._is_rewritten():
                raise Rewritten
        self._offset += len(data)
        self._last_read = (self._last_read + data[-_WITNESS_BYTES:])[-_WITNESS_BYTES:]
        return data

    def _is_rewritten(self) -> bool:
        try:
            if not os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
                return True
        except FileNotFoundError:
            return False  # Between the two steps of a save, or moved away while its writer still has it open.
        self._file.seek(self._offset - len(self._last_read))
        return self._file.read(len(self._last_read)) != self._last_read
