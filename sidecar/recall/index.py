"""Indexes messages as passages of plain text. The index is opened on first use, and rebuilt if it cannot be trusted."""

import logging
import sqlite3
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
from sidecar.history.tools import arguments_of
from sidecar.recall import database, transcript
from sidecar.recall.database import Chunk, Damaged, Database, NotedCall, Passage, Progress
from sidecar.recall.words import plain
from sidecar.storage.store import Store
from sidecar_protocol.common import IdRanges
from sidecar_protocol.recall_tools import READ_TOOL, SEARCH_TOOL, SEGMENT_TOOL

T = TypeVar("T")
_log = logging.getLogger(__name__)
_FAULTS = (sqlite3.Error, zlib.error, ValueError, TypeError)
"""What a damaged file can raise, the decoding of its values included."""
PASSAGE_CHARS = 16_000
TERM_CHARS = 100
# Passages overlap, so a term lies whole within one of them, even if each of its letters is stored decomposed.
_OVERLAP = 4 * TERM_CHARS
_CHUNK_CHARS = 800
_CALL_CHARS = 200
# The talk is a twelfth of a session and holds its decisions, while output repeats any name many times.
_TALK_WEIGHTS = {"user": 2.0, "assistant": 1.5}


class SearchIndex:
    """Keeps the index up to date. Ids are never reused, so it only grows; a search leaves out other branches."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._path = store.folder.search
        self._lock = Lock()
        self._database: Database | None = None
        self._indexed: IdRanges = ()
        self._failed_at: int | None = None
        self._closed = self._gives_way = False

    def lag(self, session: Session) -> int:
        """Counts the items to index. After a failure it is 0 until the next change, so a full disk causes no loop."""
        if self._closed or self._gives_way or self._failed_at == session.revision:
            return 0
        return ranges.size(ranges.without(session.history.branch, self._indexed))

    def catch_up(self, session: Session, limit: int | None) -> None:
        try:
            self.use(session, lambda _: None, limit)
        except Exception as error:
            self._failed_at = session.revision
            if not (self._closed or self._gives_way):
                _log.warning("The search index of %s lags: %s", session.id, type(error).__name__)

    def give_way(self) -> None:
        """Ends indexing in slices for good, even within a huge item. A search still indexes all that it needs."""
        self._gives_way = True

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
            for passage in chain(first, rest):
                self._require_open(in_background=limit is not None)
                opened.add(passage, _chunks(passage, is_injected=bool(entry.synthetic)), is_split=len(first) > 1)
            witness = max(witness or (0, 0), (entry.id, entry.digest))
        opened.commit(Progress(ranges.union(opened.progress.indexed, due), witness))

    def _require_open(self, *, in_background: bool = False) -> None:
        if self._closed or (in_background and self._gives_way):
            raise Refusal("sessionBusy", "The session's search index is being closed. Try again.")

    def _release(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database, self._indexed = None, ()


def _passages(opened: Database, entry: Entry) -> Iterator[Passage]:
    for item in entry.items:
        answered = opened.noted_call(item.call_id)
        is_echo = bool(answered.is_recall)
        texts = {is_echo: [item.text], not is_echo: []}
        for call in item.calls:
            # An MCP host puts its server's name in front.
            is_recall, text = call.name.endswith((SEARCH_TOOL, READ_TOOL, SEGMENT_TOOL)), _call_text(call)
            opened.note_call(call.id, NotedCall(entry.id, plain(text[:_CALL_CHARS]), is_recall))
            texts[is_recall].append(text)
        for echo, parts in texts.items():
            for text, calls_at in _pieces("\n".join(parts), len(item.text) if echo == is_echo else 0):
                yield Passage(entry.id, item.kind, entry.turn, echo, calls_at, answered.item_id, answered.text, text)


def _pieces(text: str, calls_at: int) -> Iterator[tuple[str, int]]:
    """Cuts a text into overlapping pieces, each with the place where its calls start.

    A piece that repeats the one before is left out, as in a long run of one character.
    """
    previous = ""
    for start in range(0, max(1, len(text) - _OVERLAP), PASSAGE_CHARS - _OVERLAP):
        piece = plain(text[start : start + PASSAGE_CHARS])
        if piece and piece != previous:
            has_calls = calls_at < min(len(text), start + PASSAGE_CHARS)
            yield piece, len(plain(text[start:calls_at]) if has_calls else piece)
        previous = piece


def _chunks(passage: Passage, *, is_injected: bool) -> Iterator[Chunk]:
    """Cuts a passage at line ends, or else between words, and never joins prose to calls. An echo is not ranked."""
    if passage.echo:
        return
    text, prose_weight = passage.text, 1.0 if is_injected else _TALK_WEIGHTS.get(passage.kind, 1.0)
    for start, end, weight in (0, passage.calls_at, prose_weight), (passage.calls_at, len(text), 1.0):
        while start < end:
            stop = start + _CHUNK_CHARS
            if stop + _CHUNK_CHARS // 4 >= end:
                stop = end
            else:
                middle = start + _CHUNK_CHARS // 2
                stop = text.rfind("\n", middle, stop) + 1 or text.rfind(" ", middle, stop) + 1 or stop
            yield Chunk(start, stop, weight)
            start = stop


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
