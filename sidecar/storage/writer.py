"""Writes the log: one durable line at a time, or a whole new log to take its place."""

import os
from contextlib import suppress
from io import FileIO
from pathlib import Path

from sidecar.history.events import Change
from sidecar.history.state import Session
from sidecar.storage import files
from sidecar.storage.lines import Head, Header, Position, encode_line


class LogWriter:
    """Appends after `last`, the newest acknowledged line."""

    def __init__(self, path: Path, last: Position) -> None:
        self.last = last
        self._path = path
        with path.open("rb") as file:
            self._size = file.seek(0, os.SEEK_END)
            file.seek(self._size - 1)
            self._lead = b"" if file.read(1) == b"\n" else b"\n"  # An editor may have taken the last line end.
        self._file = self._open()
        self._has_failed_line = False

    def append(self, change: Change, after: Session) -> None:
        head = Head.of(change, after, self.last.head.revision)
        data = encode_line(head, change.events)
        self.check()
        try:
            self._has_failed_line = True
            files.write(self._file.fileno(), self._lead + data)
            files.sync(self._file.fileno())
        except OSError:
            with suppress(OSError):
                self._take_back_failed_line()
            raise
        self.last = Position.of(self.last.log, self._size + len(self._lead), data, head)
        self._size, self._lead, self._has_failed_line = self.last.end, b"", False

    def check(self) -> os.stat_result:
        """Raises unless the file is as we left it. What went to a moved, deleted or replaced log would be lost."""
        if self._file.closed:
            raise OSError(f"{self._path} is closed")
        self._take_back_failed_line()
        status = os.fstat(self._file.fileno())
        if status.st_size != self._size or not (self._path.exists() and os.path.samestat(status, self._path.stat())):
            raise OSError(f"{self._path} was changed while it was open. Close the session and open it again.")
        return status

    def give_way_to(self, draft: Path) -> None:
        """Closes the log, as Windows requires, and puts `draft` in its place. If that fails, the log is open again."""
        self.close()
        try:
            files.rename(draft, self._path)
        except OSError:
            self._file = self._open()
            raise

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _open(self) -> FileIO:
        return FileIO(files.open_to_append(self._path), "a")

    def _take_back_failed_line(self) -> None:
        if self._has_failed_line:
            files.truncate(self._file.fileno(), self._size)
            files.sync(self._file.fileno())
            self._has_failed_line = False


class NewLog:
    """Builds a log from its first line on."""

    def __init__(self, add: files.Sink) -> None:
        self._add = add
        self._header = Header.new()
        add(self._header.encode())
        self._size = len(self._header.encode())
        self._revision = 0

    def add(self, change: Change, after: Session) -> Position:
        head = Head.of(change, after, self._revision)
        data = encode_line(head, change.events)
        self._add(data)
        position = Position.of(self._header.id, self._size, data, head)
        self._size, self._revision = position.end, change.revision
        return position
