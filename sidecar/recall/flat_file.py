"""A flat index on disk: a header, compressed blocks of rows, and an empty record that ends it.

The file is only ever replaced whole, so it can be read without the session's lock.
"""

import os
from collections.abc import Generator, Iterable, Iterator
from itertools import count
from pathlib import Path
from struct import Struct as Layout
from typing import NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct

from sidecar.recall.flat import Row, add_stems
from sidecar.storage import files
from sidecar.storage.compression import compress, decompress
from sidecar.storage.lines import Position
from sidecar_protocol.common import IdRanges

_VERSION = 2
"""Each checksum starts from this, so a file of another version counts as damaged, and is rebuilt."""
_PREFIX = Layout("<II")  # A record's size and checksum.
_BLOCK_CHARS = 1 << 20  # A block ends with the item that takes it past this.


class Unusable(OSError):
    """The index is missing, damaged or of another version."""


class Header(Struct, frozen=True):
    """The items that are `indexed`, and what a search needs to know of the session, as of one line of its log."""

    position: Position
    branch: IdRanges
    dropped: IdRanges
    indexed: IdRanges
    updated_at: float
    title: str | None
    workspace: str | None


_decode_header = msgspec.msgpack.Decoder(Header).decode
_decode_rows = msgspec.msgpack.Decoder(list[Row]).decode


class Block(NamedTuple):
    """The rows of whole items."""

    data: bytes

    def rows(self) -> list[Row]:
        return _decode_rows(decompress(self.data))


def read(path: Path, skipped: int = 0) -> tuple[Header, Generator[Block, None, None]]:
    """Gives the header and the blocks but the first `skipped`. Both raise `Unusable`."""
    records = _records(path, skipped)
    return _decode_header(next(records).data), records


def blocks(path: Path) -> Iterator[Block]:
    yield from read(path)[1]


def checked_header(path: Path) -> Header:
    """Gives the header, once every block's checksum holds."""
    header, rest = read(path)
    for _ in rest:
        pass
    return header


def write(path: Path, header: Header, old: Iterable[Block], items: Iterable[list[Row]] | None) -> None:
    """Writes the `old` blocks, then the rows of the new `items`. These fill up the last old block first."""
    with files.replacing(path) as add:

        def record(data: bytes) -> None:
            add(_PREFIX.pack(len(data), crc32(data, _VERSION)) + data)

        record(msgspec.msgpack.encode(header))
        last = None
        for block in old:
            if last:
                record(last.data)
            last = block
        if items is not None:
            for rows in _filled(last.rows() if last else [], items):
                record(compress(msgspec.msgpack.encode(rows)))
        elif last:
            record(last.data)
        record(b"")


def _filled(first: list[Row], items: Iterable[list[Row]]) -> Iterator[list[Row]]:
    """Groups rows into blocks, and stems all but the `first`."""
    new: list[Row] = []
    size = _chars(first)
    for rows in items:
        if size > _BLOCK_CHARS:
            add_stems(new)
            yield first + new
            first, new, size = [], [], 0
        new += rows
        size += _chars(rows)
    add_stems(new)
    yield first + new


def _chars(rows: list[Row]) -> int:
    return sum(len(row.passage.text) for row in rows)


def _records(path: Path, skipped: int) -> Generator[Block, None, None]:
    """Yields the header's record, then those of the blocks but the first `skipped`."""
    try:
        with path.open("rb") as file:
            longest = os.fstat(file.fileno()).st_size
            for number in count():
                if len(prefix := file.read(_PREFIX.size)) < _PREFIX.size:
                    break
                size, checksum = _PREFIX.unpack(prefix)
                if 0 < number <= skipped:
                    file.seek(size, os.SEEK_CUR)
                elif crc32(data := file.read(min(size, longest)), _VERSION) != checksum:
                    break
                elif number and not size:
                    return
                else:
                    yield Block(data)
    except OSError as error:
        raise Unusable(f"{path} cannot be read: {error}") from error
    raise Unusable(f"{path} is damaged")
