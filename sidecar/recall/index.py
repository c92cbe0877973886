"""Keeps a session's search indexes up to date. Each is opened on first use, and rebuilt if it cannot be trusted."""

import logging
import sqlite3
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain, islice
from threading import Lock
from typing import TypeVar

from msgspec.structs import replace

from sidecar.dialects.registry import parser
from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.state import Session
from sidecar.recall import database, flat_file, transcript
from sidecar.recall.database import Damaged, Database, Progress
from sidecar.recall.flat import FlatIndex, Row
from sidecar.recall.flat_file import Header, Unusable
from sidecar.recall.passages import Index, NotedCall, chunks_of, passages_of
from sidecar.storage.listing import row_of
from sidecar.storage.store import Store
from sidecar_protocol.common import IdRanges

T = TypeVar("T")
_log = logging.getLogger(__name__)
_FAULTS = (sqlite3.Error, zlib.error, ValueError, TypeError)
"""What a damaged file can raise, the decoding of its values included."""
_LEAST_FLAT_LAG = 100  # An update writes the whole file, so the background waits for this many items.
_ITEMS_BEFORE_A_RESULT = 50  # How far back an update looks for the calls that its first results answer.


class Indexer(ABC):
    """Keeps one index up to date. Ids are never reused, so it only grows; a search leaves out other branches."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = Lock()
        self._indexed: IdRanges = ()
        self._failed_at: int | None = None
        self._closed = self._gives_way = False

    @abstractmethod
    def use(self, session: Session, job: Callable[[Index], T]) -> T:
        """Catches up, then runs the job."""

    @abstractmethod
    def update(self, session: Session, limit: int | None = None) -> None:
        """Indexes at most `limit` items."""

    def lag(self, session: Session) -> int:
        """Counts the items to index. After a failure it is 0 until the next change, so a full disk causes no loop."""
        if self._closed or self._gives_way or self._failed_at == session.revision:
            return 0
        return ranges.size(_due(session, self._indexed))

    def catch_up(self, session: Session, limit: int | None) -> None:
        try:
            self.update(session, limit)
        except Exception as error:
            self._failed_at = session.revision
            if not (self._closed or self._gives_way):
                _log.warning("The search index of %s lags: %s", session.id, type(error).__name__)

    def give_way(self) -> None:
        """Ends indexing in slices for good, even within a huge item. A search still indexes all that it needs."""
        self._gives_way = True

    def close(self) -> None:
        self._closed = True  # Before the lock, to stop the work that holds it.
        with self._lock:
            self._release()

    def _require_open(self, *, in_background: bool = False) -> None:
        if self._closed or (in_background and self._gives_way):
            raise Refusal("sessionBusy", "The session's search index is being closed. Try again.")

    def _release(self) -> None:
        self._indexed = ()


class FlatIndexer(Indexer):
    """Keeps the flat index, which every session has."""

    def use(self, session: Session, job: Callable[[Index], T]) -> T:
        with self._lock:
            self._update(session, None)
            rows = [row for block in flat_file.blocks(self._store.folder.flat_index) for row in block.rows()]
        return job(FlatIndex(rows))

    def update(self, session: Session, limit: int | None = None) -> None:
        with self._lock:
            self._update(session, limit)

    def lag(self, session: Session) -> int:
        lag = super().lag(session)
        return lag if lag >= _LEAST_FLAT_LAG else 0

    def finish(self, session: Session) -> None:
        """Indexes the last few items, so that a search across sessions need not open this one. Never raises."""
        if ranges.size(_due(session, self._indexed)) < 2 * _LEAST_FLAT_LAG:
            self.catch_up(session, None)

    def _update(self, session: Session, limit: int | None) -> None:
        self._require_open()
        path = self._store.folder.flat_index
        try:
            old = flat_file.checked_header(path)
        except Unusable:
            old = None
        if old and not self._store.holds(old.position):
            old = None
        indexed = old.indexed if old else ()
        due, history = _due(session, indexed, limit), session.history
        position, row = self._store.position_of(session.revision), row_of(session)
        about = row.updated_at, row.title, row.workspace
        new = Header(position, history.branch, history.dropped, ranges.union(indexed, due), *about)
        if old and old.position.end > position.end:  # A read that started later has been here first.
            new = replace(old, indexed=new.indexed)
        if new != old:
            items = self._rows(session, due, in_background=limit is not None)
            flat_file.write(path, new, flat_file.blocks(path) if old else (), items if due else None)
        self._indexed = new.indexed

    def _rows(self, session: Session, due: IdRanges, *, in_background: bool) -> Iterator[list[Row]]:
        """Yields the rows of each item."""
        calls, parse = _Calls(), parser(session.dialect)
        recent = ranges.clipped(session.history.branch, due[0][0] - _ITEMS_BEFORE_A_RESULT, due[0][0] - 1)
        for original in self._store.originals(ranges.union(recent, due)):
            entry, rows = entry_of(original.event, parse), []
            for passage in passages_of(entry, calls):
                self._require_open(in_background=in_background)
                rows.append(Row(passage, original.time, list(chunks_of(passage, is_injected=bool(entry.synthetic)))))
            if ranges.holds(due, entry.id):
                yield rows


class _Calls(dict[str | None, NotedCall]):
    def note_call(self, call_id: str, call: NotedCall) -> None:
        self[call_id] = call

    def noted_call(self, call_id: str | None) -> NotedCall:
        return self.get(call_id, NotedCall())


class DatabaseIndexer(Indexer):
    """Keeps the SQLite index, which a session gets once it is too large to scan."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._path = store.folder.search
        self._database: Database | None = None

    def update(self, session: Session, limit: int | None = None) -> None:
        self.use(session, lambda _: None, limit)

    def use(self, session: Session, job: Callable[[Index], T], limit: int | None = None) -> T:
        """Catches up, then runs the job. A fault gets one more try, on a new index."""
        with self._lock:
            try:
                return self._attempt(session, job, limit)
            except _FAULTS as error:
                if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
                    database.remove(self._path)
            try:
                return self._attempt(session, job, limit)
            except _FAULTS as error:
                raise Refusal("storageFailed", f"The search index cannot be built: {error}.") from error

    def _attempt(self, session: Session, job: Callable[[Index], T], limit: int | None) -> T:
        try:
            opened = self._open(session)
            self._extend(opened, session, limit)
            self._indexed = opened.progress.indexed
            return job(opened)
        except BaseException:
            self._release()
            raise

    def _open(self, session: Session) -> Database:
        self._require_open()
        if not self._path.exists():
            self._release()
        if self._database is None:
            self._database = Database(self._path)
            if witness := self._database.progress.witness:
                logged = transcript.entries(self._store, session, ((witness[0], witness[0]),))
                if [(entry.id, entry.digest) for entry in logged] != [witness]:
                    raise Damaged("ahead of the log")
        return self._database

    def _extend(self, opened: Database, session: Session, limit: int | None) -> None:
        due = _due(session, opened.progress.indexed, limit)
        if not due:
            return
        witness = opened.progress.witness
        for entry in transcript.entries(self._store, session, due):
            rest = passages_of(entry, opened)
            first = list(islice(rest, 2))
            for passage in chain(first, rest):
                self._require_open(in_background=limit is not None)
                opened.add(passage, chunks_of(passage, is_injected=bool(entry.synthetic)), is_split=len(first) > 1)
            witness = max(witness or (0, 0), (entry.id, entry.digest))
        opened.commit(Progress(ranges.union(opened.progress.indexed, due), witness))

    def _release(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database, self._indexed = None, ()


def _due(session: Session, indexed: IdRanges, limit: int | None = None) -> IdRanges:
    due = ranges.without(session.history.branch, indexed)
    return due if limit is None else ranges.of(islice(ranges.ids(due), limit))
