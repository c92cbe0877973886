"""The messages of a file, between reading them and sending them. They wait in a nameless temporary database."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from sidecar.dialects.fingerprints import canonical
from sidecar.dialects.interface import Json
from sidecar.unicode import well_formed
from sidecar_protocol.common import MessageInfo

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 32768;
PRAGMA cache_size = -2000;
CREATE TABLE messages (
    position INTEGER PRIMARY KEY AUTOINCREMENT, node INTEGER, line INTEGER, time REAL, info BLOB, body BLOB);
CREATE TABLE nodes (node INTEGER PRIMARY KEY, name BLOB, parent INTEGER);
CREATE INDEX nodes_by_name ON nodes (name);
CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID;
"""
_ON_BRANCH = """(node = 0 OR node IN (
    WITH RECURSIVE branch(node) AS (SELECT :leaf UNION ALL SELECT parent FROM nodes JOIN branch USING (node))
    SELECT node FROM branch))"""
_decode_info = msgspec.json.Decoder(MessageInfo | None).decode


class Spooled(NamedTuple):
    """A message of the file. Positions grow, with gaps. `line` is where it starts in the file, `time` its record's."""

    position: int
    line: int
    message: Raw
    info: MessageInfo | None
    time: float | None = None


class Spool:
    """A list of messages. A format whose records form a tree names each node, and the list is the last one's branch."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self.has_forked = False
        """Whether any message has been left behind."""
        self._leaf, self._leaf_name = 0, ""
        self._changed_from: int | None = None
        self._digested_through = 0

    def close(self) -> None:
        self._database.close()

    def add(self, message: Json, info: MessageInfo | None, line: int, time: float | None = None) -> int:
        """Appends a message, and returns its position."""
        row = (self._leaf, line, time, encoded(info), encoded(message))
        added = self._database.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?)", row)
        assert added.lastrowid
        self._changed(added.lastrowid)
        return added.lastrowid

    def replace(self, position: int, message: Json) -> None:
        self._database.execute("UPDATE messages SET body = ? WHERE position = ?", (encoded(message), position))
        self._digested_through = min(self._digested_through, position - 1)
        self._changed(position)

    def clear(self) -> int:
        """Removes every message, and returns how many there were."""
        self._digest_messages()
        if removed := self._database.execute("DELETE FROM messages").rowcount:
            self.has_forked = True
            self._changed(0)
        return removed

    def enter_node(self, name: str, parent_name: str | None) -> None:
        """Starts the node that later messages belong to. A parent that the file lacks is taken to be the last node."""
        query = "SELECT coalesce(max(node), ?) FROM nodes WHERE name = ?"
        if parent_name and parent_name == self._leaf_name:
            parent = self._leaf
        else:
            parent = self._scalar(query, (self._leaf, encoded(parent_name))) if parent_name else 0
        if parent != self._leaf:
            self.has_forked = True
            self._changed(0)
        self._leaf, self._leaf_name = self._leaf + 1, name
        self._database.execute("INSERT INTO nodes VALUES (?, ?, ?)", (self._leaf, encoded(name), parent))

    def is_repeat(self, record_id: str) -> bool:
        """Records an id, and says whether it was seen before."""
        return not self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (encoded(record_id),)).rowcount

    def ever_held(self, message: Json) -> bool:
        """Whether the file has had this message, on any branch."""
        self._digest_messages()
        return bool(self._scalar("SELECT count(*) FROM seen WHERE digest = ?", (_digest(message),)))

    @property
    def has_changed(self) -> bool:
        return self._changed_from is not None

    def take_change(self) -> int | None:
        """The first position that has changed since the last call."""
        changed_from, self._changed_from = self._changed_from, None
        return changed_from

    def after(self, position: int = 0) -> Iterator[Spooled]:
        query = (
            "SELECT position, line, body, info, time FROM messages "
            f"WHERE position > :after AND {self._current} ORDER BY 1"
        )
        for at, line, body, info, time in self._database.execute(query, {"after": position, "leaf": self._leaf}):
            yield Spooled(at, line, Raw(body), _decode_info(info), time)

    def on_any_branch(self, after: int) -> Iterator[tuple[int, Json]]:
        """Yields the later messages of all branches, with their positions."""
        query = "SELECT position, body FROM messages WHERE position > ? ORDER BY 1"
        for position, body in self._database.execute(query, (after,)):
            yield position, msgspec.json.decode(body)

    def count(self, after: int = 0) -> int:
        query = f"SELECT count(*) FROM messages WHERE position > :after AND {self._current}"
        return self._scalar(query, {"after": after, "leaf": self._leaf})

    def count_off_branch(self) -> int:
        return self._scalar(f"SELECT count(*) FROM messages WHERE NOT {self._current}", {"leaf": self._leaf})

    @property
    def _current(self) -> str:
        return _ON_BRANCH if self.has_forked else "true"

    def _scalar(self, query: str, values: Any) -> int:
        return int(self._database.execute(query, values).fetchone()[0])

    def _digest_messages(self) -> None:
        """Adds the digests of new messages to `seen`. Only a file that has been revised needs them."""
        for position, message in self.on_any_branch(self._digested_through):
            self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (_digest(message),))
            self._digested_through = position

    def _changed(self, position: int) -> None:
        self._changed_from = position if self._changed_from is None else min(position, self._changed_from)


def _digest(message: Json) -> int:
    return hash(canonical(Raw(encoded(message))))


def encoded(value: Any) -> bytes:
    """Encodes as JSON. Half of a surrogate pair, which JavaScript leaves when it cuts a string, becomes U+FFFD."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(json.loads(well_formed(json.dumps(value, default=msgspec.to_builtins).encode())))
