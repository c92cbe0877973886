"""The mirror and the checkpoints: a session as of one line of the log. A bad one counts as missing."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sidecar.dialects.registry import parser
from sidecar.history import events as ev
from sidecar.history.items import Entry
from sidecar.history.state import Session
from sidecar.storage import files
from sidecar.storage.compression import compress, decompress
from sidecar.storage.lines import UNREADABLE, Position, is_sealed, sealed
from sidecar.storage.reader import LogReader

VERSION = 5
"""Snapshots are never migrated. Raise this when `Session` or `apply` changes, and they are rebuilt."""

_CHECKPOINT_EVERY = 4 << 20  # Bytes of the log, where there are no compactions.
FEWEST_CHECKPOINTS, MOST_CHECKPOINTS = 2, 6  # A short log is quick to replay, so it gets the fewest.
_COMPRESSED = ".zst"


class Snapshot(NamedTuple):
    """A session as of one line. `log_modified` is the log's modification time when the mirror was written."""

    session: Session
    position: Position
    log_modified: int = 0


class _Header(Struct):
    """A snapshot's first line. `session` lacks its entries, which follow: `preamble`, `head`, then the rest."""

    version: int
    position: Position
    log_modified: int
    entries_crc: int
    preamble: int
    head: int
    session: Session


_encoder = msgspec.json.Encoder()
_decode_entry = msgspec.json.Decoder(Entry).decode


def write(path: Path, snapshot: Snapshot) -> None:
    history = snapshot.session.history
    body = _encoder.encode_lines([replace(entry, items=()) for entry in history.messages])
    bare = replace(snapshot.session, history=replace(history, preamble=[], head=[], entries=[]))
    counts = len(history.preamble), len(history.head)
    header = _Header(VERSION, snapshot.position, snapshot.log_modified, crc32(body), *counts, bare)
    parts = sealed(_encoder.encode(header)), body
    with files.replacing(path) as add:
        for part in [compress(b"".join(parts))] if path.suffix == _COMPRESSED else parts:
            add(part)


def read(path: Path) -> Snapshot | None:
    """Reads a snapshot, without its entries' items (see `with_items`) and without checking it against the log."""
    try:
        with BytesIO(decompress(path.read_bytes())) if path.suffix == _COMPRESSED else path.open("rb") as file:
            first, entries, crc = file.readline(), [], 0
            if not is_sealed(first) or (header := msgspec.json.decode(first, type=_Header)).version != VERSION:
                return None
            for line in file:
                entries.append(_decode_entry(line))
                crc = crc32(line, crc)
    except (OSError, *UNREADABLE):
        return None
    history, head_end = header.session.history, header.preamble + header.head
    history.preamble, history.head = entries[: header.preamble], entries[header.preamble : head_end]
    history.entries = entries[head_end:]
    return Snapshot(header.session, header.position, header.log_modified) if crc == header.entries_crc else None


def with_items(session: Session) -> Session:
    parse, session = parser(session.dialect), session.copy()
    for part in (session.history.preamble, session.history.head, session.history.entries):
        part[:] = [replace(entry, items=parse(entry.raw)) for entry in part]
    return session


def size_of(session: Session) -> int:
    """About the bytes of its snapshot."""
    return sum(len(entry.raw) + 100 for entry in session.history.messages) + len(session.frame.tools)


def needs_checkpoint(change: ev.Change, last_checkpoint: int) -> bool:
    """Whether the change compacts, or rewinds to before the last checkpoint."""
    return any(
        isinstance(event, ev.Compacted) or (isinstance(event, ev.Rewound) and event.revision < last_checkpoint)
        for event in change.events
    )


def is_long_replay(log_bytes: int, session: Session) -> bool:
    return log_bytes > _CHECKPOINT_EVERY and log_bytes > size_of(session)


class Checkpoints:
    """The snapshots that a replay can start from. They only save time, so one that cannot be written is left out."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self._folder = folder
        self._read_only = read_only

    def revisions(self) -> list[int]:
        names = (path.name.partition(".")[0] for path in self._folder.glob(f"*.jsonl{_COMPRESSED}"))
        return sorted(int(name) for name in names if name.isdecimal())

    def newest(self) -> int:
        return max(self.revisions(), default=0)

    def nearest(self, log: LogReader, revision: int) -> Snapshot | None:
        """The newest sound one at or before `revision`."""
        for each in reversed(self.revisions()):
            snapshot = read(self._path(each)) if each <= revision else None
            if snapshot and snapshot.session.revision == each and log.holds(snapshot.position):
                return snapshot
        return None

    def save(self, snapshot: Snapshot, log_bytes: int) -> None:
        if not self._read_only:
            with suppress(OSError):
                write(self._path(snapshot.session.revision), snapshot)
                most = min(FEWEST_CHECKPOINTS + log_bytes // _CHECKPOINT_EVERY, MOST_CHECKPOINTS)
                self._thin(most, keep=snapshot.session.revision)

    def share(self, folder: Path, revision: int) -> None:
        """Gives a fork those up to `revision`. Links are safe, because no snapshot is ever changed in place."""
        with suppress(OSError):
            for path in (self._path(each) for each in self.revisions() if each <= revision):
                files.make_folder(folder)
                (folder / path.name).hardlink_to(path)

    def _thin(self, most: int, keep: int) -> None:
        """Removes those that leave the smallest gap for their age, since most rewinds go back only a little."""
        revisions = [0, *self.revisions()]

        def loss(at: int) -> float:
            return (revisions[at + 1] - revisions[at - 1]) / (revisions[-1] - revisions[at])

        while len(revisions) > 1 + most:
            spare = (at for at in range(1, len(revisions) - 1) if revisions[at] != keep)
            files.remove(self._path(revisions.pop(min(spare, key=loss))))
        for path in list(self._folder.glob("*.jsonl")):  # Earlier releases did not compress them.
            files.remove(path)

    def _path(self, revision: int) -> Path:
        return self._folder / f"{revision:08}.jsonl{_COMPRESSED}"
