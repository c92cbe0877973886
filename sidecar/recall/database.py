"""The tables of a large session's search index. One thread at a time may use a `Database`.

The text is kept as compressed passages, so a search never reads the log. Two FTS5 tables lead to them. `words` ranks
chunks of passages by BM25. `trigrams` proposes the passages that may hold a substring; it has no positions, which would
triple the file. Scanning the text instead takes 35 to 60 ms a pass at 10,000 rounds, and a query needs up to three.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from sidecar.recall.passages import Chunk, NotedCall, Passage
from sidecar.recall.words import TOKENIZER, folded, split_words
from sidecar.storage.files import FILE_MODE
from sidecar_protocol.common import IdRanges

_VERSION = 3
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE trigrams
    USING fts5(text, content='', columnsize=0, detail=none, tokenize='trigram case_sensitive 1');
CREATE VIRTUAL TABLE occurrences USING fts5vocab(trigrams, instance);
CREATE TABLE passages
    (key INTEGER PRIMARY KEY, item, kind, turn, echo, calls_at, call_item, call, is_quote, text BLOB);
CREATE INDEX of_item ON passages (item);
CREATE INDEX of_call ON passages (call_item) WHERE call_item;
CREATE TABLE chunks (id INTEGER PRIMARY KEY, key INTEGER, start INTEGER, stop INTEGER, weight REAL);
CREATE TABLE calls (id TEXT PRIMARY KEY, item INTEGER, text TEXT, is_recall INTEGER, kind, command) WITHOUT ROWID;
CREATE TABLE progress (state BLOB);
INSERT INTO progress VALUES (CAST('{{}}' AS BLOB));
PRAGMA user_version = {_VERSION};
COMMIT;
"""
# A short term that occurs this often is met sooner by reading the newest passages than by listing its places.
_COMMON = 5000
_NEWEST = 400
# Scoring every chunk of a common word would take time that grows with the session, so a term names only its newest.
_SCORED = 1000
_FILTER_TERMS = 12
_FILTER_TRIGRAMS = 100
_STARTING_WITH = "occurrences WHERE term >= :term AND term <= :term || char(1114111, 1114111)"


class Damaged(sqlite3.DatabaseError):
    """The file is not an index that this version wrote for this log."""


class Progress(msgspec.Struct, frozen=True):
    """What is indexed. `witness` is the newest id and its digest; if the log disagrees, this is of another past."""

    indexed: IdRanges = ()
    witness: tuple[int, int] | None = None


def remove(path: Path) -> None:
    for each in (path.with_name(f"{path.name}-journal"), path):
        each.unlink(missing_ok=True)


class Database:
    """An `Index`, and the `Calls` that fill it."""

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

    def add(self, passage: Passage, chunks: Iterable[Chunk], *, is_split: bool) -> None:
        """Adds a passage. Keys count up in small steps, which FTS5 stores in a byte; an odd one `is_split`.

        An item is split if it has several passages.
        """
        (last,) = self._db.execute("SELECT ifnull(max(key), 0) FROM passages").fetchone()
        key = (last | 1) + 1 + is_split
        row = key, *passage[:-1], zlib.compress(passage.text.encode(), 1)
        self._db.execute("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        # Without spaces, the trigrams between two words tell more about a phrase. The padding makes the last two
        # characters the start of a trigram too.
        unspaced = folded(passage.text).replace(" ", "")
        self._db.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (key, unspaced + "  "))
        for chunk in chunks:
            chunk_id = self._db.execute("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", (key, *chunk)).lastrowid
            words = split_words(passage.text[chunk.start : chunk.stop])
            self._db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (chunk_id, words))

    def note_call(self, call_id: str, call: NotedCall) -> None:
        self._db.execute("REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?)", (call_id, *call))

    def noted_call(self, call_id: str | None) -> NotedCall:
        row = self._db.execute("SELECT * FROM calls WHERE id = ?", (call_id,)).fetchone()
        return NotedCall(*row[1:]) if row else NotedCall()

    def commit(self, progress: Progress) -> None:
        self._db.execute("UPDATE progress SET state = ?", (msgspec.json.encode(progress),))
        self._db.commit()
        self._db.execute("PRAGMA shrink_memory")  # Or each idle session would keep a full page cache.
        self.progress = progress

    def passage(self, key: int) -> Passage:
        *fields, text = self._row("*", key)[1:]
        return Passage._make([*fields, zlib.decompress(text).decode()])

    def item_of(self, key: int) -> int:
        return int(self._row("item", key)[0])

    def keys_of(self, item_id: int) -> Iterator[int]:
        return self._keys("SELECT key FROM passages WHERE item = :item ORDER BY key", item=item_id)

    def results_of(self, item_id: int) -> list[tuple[int, str]]:
        query = """SELECT min(key), call FROM passages WHERE call_item AND call_item = ? AND NOT echo
            GROUP BY item, call ORDER BY 1"""
        return self._db.execute(query, (item_id,)).fetchall()

    def ranked(self, terms: Sequence[str]) -> Iterator[tuple[float, int, int, int]]:
        if not terms:
            return iter(())
        newest = f"SELECT * FROM (SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT {_SCORED})"
        query = f"""SELECT -bm25(words) * weight AS score, key, start, stop
            FROM words(?) CROSS JOIN chunks ON id = words.rowid
            WHERE +words.rowid IN ({" UNION ALL ".join([newest] * len(terms))}) ORDER BY score DESC, id DESC"""
        quoted = list(map(_quoted, terms))
        return self._db.execute(query, (" OR ".join(quoted), *quoted))

    def candidates(self, terms: Sequence[str], *, of_split_items: bool = False) -> Iterator[int]:
        terms = [term.replace(" ", "") for term in terms]
        long = sorted((term for term in terms if len(term) >= 3), key=len, reverse=True)[:_FILTER_TERMS]
        short = [term for term in terms if len(term) < 3][:_FILTER_TERMS]
        rare = [places for places in map(self._places, short) if places is not None]
        allowed = set.intersection(*rare) if rare else None
        split = "rowid & 1" if of_split_items else "TRUE"
        if allowed is not None and not (long and allowed):
            return iter(sorted((key for key in allowed if key & 1 or not of_split_items), reverse=True))
        if not long:
            return self._common(max(short, key=len), split)
        trigrams = dict.fromkeys(term[at : at + 3] for term in long for at in range(len(term) - 2))
        wanted = " AND ".join(map(_quoted, islice(trigrams, _FILTER_TRIGRAMS)))
        keys = self._keys(f"SELECT rowid FROM trigrams(:all) WHERE {split} ORDER BY rowid DESC", all=wanted)
        return keys if allowed is None else filter(allowed.__contains__, keys)

    def can_list(self, term: str) -> bool:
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

    def _row(self, columns: str, key: int) -> Any:
        row = self._db.execute(f"SELECT {columns} FROM passages WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise Damaged("a passage is missing")
        return row

    def _keys(self, query: str, **values: int | str) -> Iterator[int]:
        return (key for (key,) in self._db.execute(query, values))


def _quoted(term: str) -> str:
    """Makes a term a string of FTS5's query language, so that nothing in it is an operator."""
    return '"' + term.replace('"', '""') + '"'
