"""Reads the log line by line, or finds a line by bisection. There is no index that could go stale."""

import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from sidecar.errors import Refusal
from sidecar.storage import lines
from sidecar.storage.files import BLOCK
from sidecar.storage.lines import Head, Line, Position

_SCAN = 8192  # One buffer: nearer than this, reading on is cheaper than another probe.


class Damage(Refusal):
    """The line that should start at `offset` is unreadable, missing or out of place."""

    def __init__(self, path: Path, offset: int) -> None:
        message = f"{path} is damaged at byte {offset}. Close the session and open it again to set the damage aside."
        super().__init__("storageFailed", message)
        self.offset = offset


class Garbage(NamedTuple):
    """A line that fails its checksum."""

    start: int
    data: bytes


class Found(NamedTuple):
    """The first line that passes a test, and the sound line before it."""

    previous: Position | None
    line: Line | None


def _raise(damage: Damage) -> None:
    raise damage


class LogReader:
    """One thread's view of the log, `through` a committed line or as far as it reached when opened.

    If `on_damage` returns, reading goes on at the next sound line.
    """

    def __init__(
        self, path: Path, through: Position | None = None, on_damage: Callable[[Damage], None] = _raise
    ) -> None:
        self.path = path
        self.id = ""
        self._on_damage = on_damage
        self._file = path.open("rb")
        try:
            self.status = os.fstat(self._file.fileno())
            self.end = through.end if through else self.status.st_size
            self._read_header()
            if through and through.log != self.id:
                raise Damage(path, 0)
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)

    def holds(self, position: Position) -> bool:
        return (
            position.log == self.id
            and self._first <= position.start < position.end <= self.end
            and lines.checksum_of(self.read(position.start, position.start + lines.SEAL_SIZE)) == position.seal
            and (position.end == self.end or b"\n" in self.read(position.end - 1, position.end + 1))
        )

    def scan(self, start: int | None = None) -> Iterator[Line | Garbage]:
        """Every line that is not blank."""
        offset = self._first if start is None else start
        while offset < self.end:
            self._file.seek(offset)
            data = self._file.readline(self.end - offset)
            if head := lines.decode_head(data):
                yield Line(Position.of(self.id, offset, data, head), data)
            elif not data.isspace():
                yield Garbage(offset, data)
            offset = offset + len(data) if data else self.end

    def after(self, previous: Position | None) -> Iterator[Line]:
        """The lines that follow, each checked against the one before."""
        for line in self.scan(previous.end if previous else None):
            revision = previous.head.revision if previous else 0
            if isinstance(line, Garbage) or not line.position.head.comes_after(revision):
                self._on_damage(Damage(self.path, previous.end if previous else self._first))
            if isinstance(line, Line):
                previous = line.position
                yield line

    def find(self, reached: Callable[[Head], bool], after: Position | None = None, before: int | None = None) -> Found:
        """Finds the first line that is `reached`, a test that is false up to some line and true from there on.

        Probing stays below the offset `before`. It widens from `after`, or else backwards from the end, because most
        reads want something recent or something next to their last line.
        """
        forwards, reach = after is not None, _SCAN
        low, high = after.end if after else self._first, self.end if before is None else before
        while high - low > _SCAN:
            step = min(reach, (high - low) // 2)
            middle, reach = low + step if forwards else high - step, reach * 4
            probe = self._first_between(middle, high)
            if probe is None or reached(probe.head):
                high = middle
            else:
                after, low = probe, probe.end
        for line in self.after(after):
            if reached(line.position.head):
                return Found(after, line)
            after = line.position
        return Found(after, None)

    def leave_out_torn_line(self) -> Garbage | None:
        """Ends the view before a last line that has neither its line end nor its checksum."""
        start = self.end
        while start > self._first:
            block = max(self._first, start - _SCAN)
            start = block + self.read(block, start).rfind(b"\n") + 1
            if start > block:
                break
        last = next(self.scan(start), None)
        if not isinstance(last, Garbage):
            return None
        self.end = start
        return last

    def _first_between(self, start: int, end: int) -> Position | None:
        self._file.seek(start - 1)
        while self._file.tell() < end and (part := self._file.readline(BLOCK)) and not part.endswith(b"\n"):
            pass
        if self._file.tell() < end:
            for line in self.scan(self._file.tell()):
                if isinstance(line, Line):
                    return line.position if line.position.start < end else None
        return None

    def _read_header(self) -> None:
        self._first = len(BOM_UTF8) if self.read(0, len(BOM_UTF8)) == BOM_UTF8 else 0
        first = next(self.scan(), None)
        self.header = lines.decode_header(first.data) if isinstance(first, Garbage) else None
        if isinstance(first, Garbage) and self.header:
            self._first, self.id = first.start + len(first.data), self.header.id


def ends_with(path: Path, position: Position) -> bool:
    """Whether that line is the log's last. This is the quick test for a log as we left it, and may miss others."""
    try:
        with path.open("rb", buffering=0) as file:
            header = lines.Header(lines.VERSION, position.log).encode()
            is_same_log = file.read(len(header)) == header and file.seek(0, os.SEEK_END) == position.end
            file.seek(position.start)
            return is_same_log and lines.checksum_of(file.read(lines.SEAL_SIZE)) == position.seal
    except OSError:
        return False
