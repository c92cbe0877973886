"""The search index's tables. One thread at a time may use a `Database`.

FTS5 holds the trigrams of case-folded passages, which finds any substring in any script and leaves the tokenizing to
SQLite, outside the GIL. The passages are kept beside it, compressed, so a search never reads the log.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from sidecar.storage.files import FILE_MODE
from sidecar_protocol.common import IdRanges

_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE VIRTUAL TABLE trigrams USING fts5(text, content='', columnsize=0, tokenize='trigram case_sensitive 1');
CREATE VIRTUAL TABLE occurrences USING fts5vocab(trigrams, instance);
CREATE TABLE passages (key INTEGER PRIMARY KEY, kind TEXT, turn INTEGER, echo INTEGER, text BLOB);
CREATE TABLE recall_calls (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE progress (state BLOB);
INSERT INTO progress VALUES (CAST('{{}}' AS BLOB));
PRAGMA user_version = {_VERSION};
COMMIT;
"""
# A key is the item's id and then the passage's number: from 1 if the item has several, else 0.
_NUMBER_BITS = 20
_LAST_NUMBER = (1 << _NUMBER_BITS) - 1
# A short term that occurs this often is met sooner by reading the newest passages than by listing its places.
_COMMON = 5000
_NEWEST = 400
_FILTER_TERMS = 12
_STARTING_WITH = "occurrences WHERE term >= :term AND term <= :term || char(1114111, 1114111)"


class Damaged(sqlite3.DatabaseError):
    """The file is not an index that this version wrote for this log."""


class Passage(NamedTuple):
    """A piece of an item's text. `echo` marks the agent's own recall calls and their results."""

    kind: str
    turn: int
    echo: bool
    text: str


class Progress(msgspec.Struct, frozen=True):
    """What is indexed. `witness` is the newest id and its digest; if the log disagrees, this is of another past."""

    indexed: IdRanges = ()
    witness: tuple[int, int] | None = None


def item_of(key: int) -> int:
    return key >> _NUMBER_BITS


def remove(path: Path) -> None:
    for each in (path.with_name(f"{path.name}-journal"), path):
        each.unlink(missing_ok=True)


class Database:
    def __init__(self, path: Path) -> None:
        path.touch(mode=FILE_MODE)  # SQLite would create it readable by all. Its journal takes the same mode.
        is_new = path.stat().st_size == 0
        self._db = sqlite3.connect(path, check_same_thread=False)
        try:
            self._db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -1000; PRAGMA temp_store = MEMORY;")
            if is_new:
                self._db.executescript(_SCHEMA)
            state = self._db.execute("SELECT state FROM progress").fetchone()
            if state is None or self._db.execute("PRAGMA user_version").fetchone() != (_VERSION,):
                raise Damaged("another version")
            self.progress = msgspec.json.decode(state[0], type=Progress)
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        """Closes the file, and loses what was not committed."""
        self._db.close()

    def add(self, item_id: int, number: int, passage: Passage) -> None:
        if number > _LAST_NUMBER:
            return
        key = item_id << _NUMBER_BITS | number
        row = key, passage.kind, passage.turn, passage.echo, zlib.compress(passage.text.encode(), 1)
        self._db.execute("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", row)
        # The padding makes the last two characters the start of a trigram too.
        self._db.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (key, passage.text.casefold() + "  "))

    def note_call(self, call_id: str, *, is_recall: bool) -> None:
        """Records whether an id is a recall call's. Some models use one id for many calls, so the latest decides."""
        change = "REPLACE INTO recall_calls VALUES (?)" if is_recall else "DELETE FROM recall_calls WHERE id = ?"
        self._db.execute(change, (call_id,))

    def is_recall_call(self, call_id: str) -> bool:
        return self._db.execute("SELECT 1 FROM recall_calls WHERE id = ?", (call_id,)).fetchone() is not None

    def commit(self, progress: Progress) -> None:
        self._db.execute("UPDATE progress SET state = ?", (msgspec.json.encode(progress),))
        self._db.commit()
        self._db.execute("PRAGMA shrink_memory")  # Or each idle session would keep a full page cache.
        self.progress = progress

    def passage(self, key: int) -> Passage:
        row = self._db.execute("SELECT kind, turn, echo, text FROM passages WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise Damaged("a passage is missing")
        return Passage(row[0], row[1], bool(row[2]), zlib.decompress(row[3]).decode())

    def keys_of(self, item_id: int) -> Iterator[int]:
        first = item_id << _NUMBER_BITS
        return self._keys(f"SELECT key FROM passages WHERE key BETWEEN :first AND :first + {_LAST_NUMBER}", first=first)

    def candidates(self, terms: Sequence[str], *, of_split_items: bool = False) -> Iterator[int]:
        """Newest first: the passages that hold all of these folded terms, and perhaps others."""
        long = sorted((term for term in terms if len(term) >= 3), key=len, reverse=True)[:_FILTER_TERMS]
        short = [term for term in terms if len(term) < 3][:_FILTER_TERMS]
        rare = [places for places in map(self._places, short) if places is not None]
        allowed = set.intersection(*rare) if rare else None
        split = f"rowid & {_LAST_NUMBER}" if of_split_items else "TRUE"
        if allowed is not None and not (long and allowed):
            return iter(sorted((key for key in allowed if key & _LAST_NUMBER or not of_split_items), reverse=True))
        if not long:
            return self._common(max(short, key=len), split)
        phrases = " AND ".join('"' + term.replace('"', '""') + '"' for term in long)
        keys = self._keys(f"SELECT rowid FROM trigrams(:all) WHERE {split} ORDER BY rowid DESC", all=phrases)
        return keys if allowed is None else filter(allowed.__contains__, keys)

    def can_list(self, term: str) -> bool:
        """Whether the term's candidates are quick to list in full."""
        return len(term) >= 3 or self._places(term) is not None

    def _places(self, short_term: str) -> set[int] | None:
        """Finds the passages of a short term, through the trigrams that it starts. None if it is too common to list."""
        query = f"SELECT count(*), json_group_array(doc) FROM (SELECT doc FROM {_STARTING_WITH} LIMIT {_COMMON})"
        count, keys = self._db.execute(query, {"term": short_term}).fetchone()
        return None if count == _COMMON else msgspec.json.decode(keys, type=set[int])

    def _common(self, short_term: str, condition: str) -> Iterator[int]:
        """Yields candidates for a common short term: the newest passages, which usually do, and then its places."""
        newest = list(self._keys(f"SELECT rowid FROM passages WHERE {condition} ORDER BY rowid DESC LIMIT {_NEWEST}"))
        yield from newest
        if len(newest) == _NEWEST:
            query = f"""SELECT rowid FROM (SELECT DISTINCT doc AS rowid FROM {_STARTING_WITH})
                WHERE {condition} AND rowid < :oldest ORDER BY rowid DESC"""
            yield from self._keys(query, term=short_term, oldest=newest[-1])

    def _keys(self, query: str, **values: int | str) -> Iterator[int]:
        return (key for (key,) in self._db.execute(query, values))
