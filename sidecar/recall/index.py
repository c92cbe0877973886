"""Indexes messages as passages of plain text. The index is opened on first use, and rebuilt if it cannot be trusted."""

import logging
import sqlite3
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from threading import Lock
from typing import Any, TypeVar

import msgspec

from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.items import Call, Entry
from sidecar.history.state import Session
from sidecar.history.tools import READ_TOOL, SEARCH_TOOL, SEGMENT_TOOL, arguments_of
from sidecar.recall import database, transcript
from sidecar.recall.database import Damaged, Database, Passage, Progress
from sidecar.storage.store import Store
from sidecar_protocol.common import IdRanges

T = TypeVar("T")
_log = logging.getLogger(__name__)
_FAULTS = (sqlite3.Error, zlib.error, ValueError, TypeError)
"""What a damaged file can raise, the decoding of its values included."""
PASSAGE_CHARS = 16_000
TERM_CHARS = 100
# Passages overlap, so a term lies whole within one of them, even if each of its letters is stored decomposed.
_OVERLAP = 4 * TERM_CHARS


class SearchIndex:
    """Keeps the index up to date. Ids are never reused, so it only grows; a search leaves out other branches."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._path = store.folder.search
        self._lock = Lock()
        self._database: Database | None = None
        self._indexed: IdRanges = ()
        self._failed_at: int | None = None
        self._closed = False

    def lag(self, session: Session) -> int:
        """Counts the items to index. After a failure it is 0 until the next change, so a full disk causes no loop."""
        if self._closed or self._failed_at == session.revision:
            return 0
        return ranges.size(ranges.without(session.history.branch, self._indexed))

    def catch_up(self, session: Session, limit: int | None) -> None:
        try:
            self.use(session, lambda _: None, limit)
        except Exception as error:
            self._failed_at = session.revision
            if not self._closed:
                _log.warning("The search index of %s lags: %s", session.id, type(error).__name__)

    def use(self, session: Session, job: Callable[[Database], T], limit: int | None = None) -> T:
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

    def close(self) -> None:
        self._closed = True  # Before the lock, to stop the work that holds it.
        with self._lock:
            self._release()

    def _attempt(self, session: Session, job: Callable[[Database], T], limit: int | None) -> T:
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
        due = ranges.without(session.history.branch, opened.progress.indexed)
        if limit is not None:
            due = ranges.of(islice(ranges.ids(due), limit))
        if not due:
            return
        witness = opened.progress.witness
        for entry in transcript.entries(self._store, session, due):
            rest = _passages(opened, entry)
            first = list(islice(rest, 2))
            for number, passage in enumerate(chain(first, rest), start=len(first) - 1):
                self._require_open()
                opened.add(entry.id, number, passage)
            witness = max(witness or (0, 0), (entry.id, entry.digest))
        opened.commit(Progress(ranges.union(opened.progress.indexed, due), witness))

    def _require_open(self) -> None:
        if self._closed:
            raise Refusal("sessionBusy", "The session's search index is being closed. Try again.")

    def _release(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database, self._indexed = None, ()


def _passages(opened: Database, entry: Entry) -> Iterator[Passage]:
    for item in entry.items:
        is_echo = item.call_id is not None and opened.is_recall_call(item.call_id)
        texts = {is_echo: [item.text], not is_echo: []}
        for call in item.calls:
            # An MCP host puts its server's name in front.
            is_recall = call.name.endswith((SEARCH_TOOL, READ_TOOL, SEGMENT_TOOL))
            opened.note_call(call.id, is_recall=is_recall)
            texts[is_recall].append(_call_text(call))
        for echo, parts in texts.items():
            yield from (Passage(item.kind, entry.turn, echo, text) for text in _pieces("\n".join(parts)))


def plain(text: str) -> str:
    """Puts a text on one line, and in one Unicode form. NUL would end the text for SQLite."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def _pieces(text: str) -> Iterator[str]:
    """Cuts a text into overlapping pieces, less any that repeats the one before, as in a long run of one character."""
    previous = ""
    for start in range(0, max(1, len(text) - _OVERLAP), PASSAGE_CHARS - _OVERLAP):
        passage = plain(text[start : start + PASSAGE_CHARS])
        if passage and passage != previous:
            yield passage
        previous = passage


def _call_text(call: Call) -> str:
    """A call as text, without JSON's escapes, which hide backslashes, line ends and other scripts from a query."""
    try:
        return " ".join([call.name, *_flattened(arguments_of(call))])
    except RecursionError:
        return f"{call.name} {call.arguments}"


def _flattened(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield f"{key}:"
            yield from _flattened(each)
    elif isinstance(value, list):
        for each in value:
            yield from _flattened(each)
    else:
        yield value if isinstance(value, str) else msgspec.json.encode(value).decode()
