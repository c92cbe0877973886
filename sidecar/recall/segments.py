"""Keeps `compaction/` in step with the branch."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from sidecar.dialects.registry import parser
from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.events import Appended, Compacted
from sidecar.history.state import Session
from sidecar.recall import segment_format, transcript
from sidecar.recall.documents import Address
from sidecar.recall.segment_format import Seal, digest
from sidecar.storage.files import replace_file
from sidecar.storage.store import Store
from sidecar_protocol.common import IdRanges
from sidecar_protocol.reading import SegmentRow

_WITHHELD = "The summary is not shown, because it may quote an item that the host has dropped."
_FILE_NAME = re.compile(r"segment_([0-9]{1,16})\.md")
_ABSENT = -1, 0, 0


class CheckedSegment(NamedTuple):
    """A file that was found sound. While its `stamp` stays the same, it need not be read again."""

    row: SegmentRow
    line: str
    hidden: int
    stamp: tuple[int, int, int]


class Segments:
    """Writes and checks the segment files. The lock is held for one at a time, so no step waits for a whole rebuild."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.folder
        self._lock = Lock()
        self._checked: dict[int, CheckedSegment] = {}
        self._written_at = -1
        self._refreshed_at = -1
        self._closed = False

    def write(self, session: Session, event: Compacted, time: float, fresh: Sequence[Appended]) -> None:
        if event.segment is None:
            return
        number, hidden = event.segment.number, _hidden(session, event.record.source_ids)
        ids = ranges.without(event.record.source_ids, hidden)
        stored = transcript.entries(self._store, session, ranges.clipped(ids, 0, session.next_item - 1))
        unstored = (entry_of(each, parser(session.dialect)) for each in fresh if ranges.holds(ids, each.id))
        entries = chain(stored, unstored)
        summary = event.record.summary.text if event.record.summary else ""
        content, seal = segment_format.render_segment(event, event.segment, time, entries, hidden, summary)
        with self._lock:
            self._save(self._folder.segment(number), content)
            self._written_at = session.revision
            self._remember(session, number, event, time, seal)
            # Those from `next_segment` on were written for this same change.
            numbers = ranges.union(session.history.segments, [(min(session.next_segment, number), number)])
            self._save_index(self._lines(session, numbers))

    def refresh(self, session: Session) -> list[CheckedSegment]:
        """Makes the files match the branch, and returns its segments, oldest first."""
        checked = []
        for number in ranges.ids(session.history.segments):
            with self._lock:
                checked.append(self._ensure(session, number))
        with self._lock:
            if session.revision >= self._refreshed_at:
                self._refreshed_at = session.revision
                self._tidy(session, checked)
        return checked

    def look_untouched(self, session: Session) -> bool:
        """Whether the files of a session that was just loaded can be trusted unread, so that resuming stays quick.

        A file is trusted if it is older than INDEX.md and has the size given there. Reading one always checks it.
        """
        with self._lock:
            if self._refreshed_at >= 0 or self._checked or session.history.dropped:
                return False
            self._refreshed_at = session.revision
            index = _content(self._folder.segment_index).decode(errors="replace")
            rows, indexed_at = segment_format.index_rows(index), _stamp(self._folder.segment_index)[2]
            files = _segment_stamps(self._folder.segments)

            def is_as_listed(number: int, row: str) -> bool:
                size, _, changed_at = files.get(number, _ABSENT)
                return f"| {size} |" in row if changed_at < indexed_at else self._ensure(session, number).line == row

            return (
                list(rows) == list(ranges.ids(session.history.segments))
                and files.keys() == rows.keys()
                and index == segment_format.render_index(rows.values())
                and all(is_as_listed(*each) for each in rows.items())
            )

    def text(self, session: Session, number: int) -> str:
        numbers = session.history.segments
        if not ranges.holds(numbers, number):
            known = f"its segments are {ranges.span(numbers)}" if numbers else "it has none"
            raise Refusal("invalidParams", f"This branch has no segment {number}: {known}.", field="number")
        with self._lock:
            self._checked.pop(number, None)
            self._ensure(session, number)
            return self._folder.segment(number).read_bytes().decode(errors="replace")

    def close(self) -> None:
        """Stops all writing, so that a redaction that follows is final."""
        with self._lock:
            self._closed = True

    def _ensure(self, session: Session, number: int) -> CheckedSegment:
        """Rebuilds the file if it is missing or damaged, or shows other items than the branch allows."""
        path, known = self._folder.segment(number), self._checked.get(number)
        if known and known.stamp == _stamp(path) and known.hidden == digest(_hidden(session, known.row.source_ids)):
            return known
        event, time = self._store.compaction(number) or (None, 0.0)
        if event is None or event.segment is None:
            raise Refusal("storageFailed", f"The log has no record of segment {number}.")
        hidden, seal = _hidden(session, event.record.source_ids), segment_format.seal_of(_content(path))
        if seal is None or (seal.compaction, seal.hidden) != (digest(event.record.compaction_id), digest(hidden)):
            entries = transcript.entries(self._store, session, ranges.without(event.record.source_ids, hidden))
            summary = "" if event.record.summary is None else _WITHHELD if hidden else event.record.summary.text
            content, seal = segment_format.render_segment(event, event.segment, time, entries, hidden, summary)
            self._save(path, content)
        return self._remember(session, number, event, time, seal)

    def _remember(self, session: Session, number: int, event: Compacted, time: float, seal: Seal) -> CheckedSegment:
        path, ids = self._folder.segment(number), event.record.source_ids
        stamp = _stamp(path)
        uri = Address(session.id, "segment", (number,)).uri
        turns = seal.first_turn, seal.last_turn
        row = SegmentRow(number, uri, str(path), ids, *turns, stamp[0], time, seal.keywords, seal.topic.decode())
        line = segment_format.index_row(number, path.name, ids, row.bytes, seal)
        self._checked[number] = CheckedSegment(row, line, seal.hidden, stamp)
        return self._checked[number]

    def _lines(self, session: Session, numbers: IdRanges) -> Iterator[str]:
        """Yields the index's rows. Those not in memory yet come from INDEX.md, so that a step reads no older file."""
        listed: dict[int, str] | None = None
        for number in ranges.ids(numbers):
            if number in self._checked:
                yield self._checked[number].line
                continue
            if listed is None:
                listed = segment_format.index_rows(_content(self._folder.segment_index).decode(errors="replace"))
            with suppress(Refusal):
                yield listed.get(number) or self._ensure(session, number).line

    def _tidy(self, session: Session, checked: list[CheckedSegment]) -> None:
        """Removes the files of other branches, which an agent's grep would find, and mends the index."""
        kept = {each.row.number: each for each in checked}
        if session.revision <= self._written_at:  # A later compaction may have been committed, or be about to be.
            kept |= {number: each for number, each in self._checked.items() if number >= session.next_segment}
        self._checked = kept
        paths = {each.row.path for each in kept.values()}
        for path in self._folder.segments.glob("segment_*.md"):
            if str(path) not in paths:
                path.unlink(missing_ok=True)
        if kept:
            self._save_index(kept[number].line for number in sorted(kept))
        elif self._folder.segment_index.exists():
            self._folder.segment_index.unlink()

    def _save_index(self, lines: Iterable[str]) -> None:
        content = segment_format.render_index(lines).encode()
        if content != _content(self._folder.segment_index):
            self._save(self._folder.segment_index, content)

    def _save(self, path: Path, content: bytes) -> None:
        if self._closed:
            raise Refusal("sessionBusy", "The session's files are being closed. Try again.")
        replace_file(path, content)


def _hidden(session: Session, source_ids: IdRanges) -> IdRanges:
    """The dropped items in a segment's span. Its summary may also quote one that stayed in the request."""
    return ranges.clipped(session.history.dropped, source_ids[0][0], source_ids[-1][1]) if source_ids else ()


def _segment_stamps(folder: Path) -> dict[int, tuple[int, int, int]]:
    """The stamp of each segment file, by number."""
    with suppress(OSError), os.scandir(folder) as files:
        return {int(found[1]): _stamp(Path(file)) for file in files if (found := _FILE_NAME.fullmatch(file.name))}
    return {}


def _stamp(path: Path) -> tuple[int, int, int]:
    try:
        status = path.stat()
    except OSError:
        return _ABSENT
    return status.st_size, status.st_ino, status.st_ctime_ns


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
