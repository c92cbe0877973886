"""The messages of a file, between reading them and sending them. They wait in a nameless temporary database."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from sidecar.dialects.fingerprints import canonical
from sidecar.dialects.interface import Json
from sidecar.history import ranges
from sidecar.unicode import well_formed
from sidecar_protocol.common import IdRanges, MessageInfo, Reported

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 32768;
PRAGMA cache_size = -2000;
CREATE TABLE messages (position INTEGER PRIMARY KEY AUTOINCREMENT, node INTEGER, line INTEGER, info BLOB, body BLOB);
CREATE INDEX messages_by_node ON messages (node);
CREATE TABLE nodes (node INTEGER PRIMARY KEY, parent INTEGER);
CREATE TABLE names (name BLOB PRIMARY KEY, node INTEGER) WITHOUT ROWID;
CREATE TABLE edits (node INTEGER, position INTEGER, body BLOB);
CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID;
"""
_ON_BRANCH = """(node = 0 OR node IN (
    WITH RECURSIVE branch(node) AS (SELECT :leaf UNION ALL SELECT parent FROM nodes JOIN branch USING (node))
    SELECT node FROM branch))"""
_decode_info = msgspec.json.Decoder(MessageInfo | None).decode


class Spooled(NamedTuple):
    """A message of the file. Positions grow, with gaps. `line` is where it starts in the file."""

    position: int
    line: int
    message: Raw
    info: MessageInfo | None


class Spool:
    """A list of messages. A format whose records form a tree names each node, and the list is the last one's branch.

    A restart's `kept` goes in as positions, and comes out counted back along the branch, as the daemon takes it.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self.has_forked = False
        """Whether any message has been left behind."""
        self.leaf = self.last_position = 0
        self._changed_from: int | None = None
        self._digested_through = 0

    def close(self) -> None:
        self._database.close()

    def add(self, message: Json, info: MessageInfo | None, line: int) -> int:
        """Appends a message, and returns its position."""
        row = (self.leaf, line, encoded(info), encoded(message))
        added = self._database.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?)", row)
        assert added.lastrowid
        self.last_position = added.lastrowid
        self._changed(added.lastrowid)
        return added.lastrowid

    def replace(self, position: int, message: Json) -> None:
        self._database.execute("UPDATE messages SET body = ? WHERE position = ?", (encoded(message), position))
        self._digested_through = min(self._digested_through, position - 1)
        self._changed(position)

    def set_usage(self, position: int, usage: Reported) -> None:
        for (stored,) in self._database.execute("SELECT info FROM messages WHERE position = ?", (position,)).fetchall():
            info = replace(_decode_info(stored) or MessageInfo(), usage=usage)
            self._database.execute("UPDATE messages SET info = ? WHERE position = ?", (encoded(info), position))
            self._changed(position)

    def edit(self, position: int, message: Json | None) -> None:
        """Replaces or removes a message, on the branches that pass through the current node."""
        self._database.execute(
            "INSERT INTO edits VALUES (?, ?, ?)", (self.leaf, position, message and encoded(message))
        )
        self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (_digest(message or {}),))
        self._fork()

    def clear(self, after: int = 0) -> int:
        """Removes the later messages, and returns how many there were."""
        self._digest_messages()
        if removed := self._database.execute("DELETE FROM messages WHERE position > ?", (after,)).rowcount:
            self._fork()
        return removed

    def enter_node(self, name: str | None, parent: int | None = None) -> None:
        """Starts the node that later messages belong to. 0 is the root, and the default parent is the last node."""
        if parent not in (None, self.leaf):
            self._fork()
        self._database.execute(
            "INSERT INTO nodes VALUES (?, ?)", (self.leaf + 1, self.leaf if parent is None else parent)
        )
        self.leaf += 1
        self.name_node(name, self.leaf)

    def name_node(self, name: str | None, node: int) -> None:
        if name:
            self._database.execute("INSERT OR REPLACE INTO names VALUES (?, ?)", (encoded(name), node))

    def node_named(self, name: Any) -> int | None:
        found = self._database.execute("SELECT node FROM names WHERE name = ?", (encoded(name),)).fetchone()
        return int(found[0]) if found else None

    def parent_of(self, node: int) -> int:
        return self._scalar("SELECT parent FROM nodes WHERE node = ?", (node,))

    def positions(self, first_node: int | None, last_node: int | None) -> IdRanges:
        """The span of the messages of these nodes and those between them. It is empty if one is None."""
        query = "SELECT min(position), max(position) FROM messages WHERE node BETWEEN ? AND ?"
        first, last = self._database.execute(query, (first_node, last_node)).fetchone()
        return ((first, last),) if first else ()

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
        edits = self._edits()
        query = (
            f"SELECT position, line, body, info FROM messages WHERE position > :after AND {self._current} ORDER BY 1"
        )
        for at, line, body, stored in self._database.execute(query, {"after": position, "leaf": self.leaf}):
            if message := edits.get(at, body):
                info = _decode_info(stored)
                if info and info.restart and info.restart.kept:
                    kept = self._counted_back(at, info.restart.kept, edits)
                    info = replace(info, restart=replace(info.restart, kept=kept))
                yield Spooled(at, line, Raw(message), info)

    def message_at(self, position: int) -> Json:
        (body,) = self._database.execute("SELECT body FROM messages WHERE position = ?", (position,)).fetchone()
        return msgspec.json.decode(body, type=dict)

    def on_any_branch(self, after: int) -> Iterator[tuple[int, Json]]:
        """Yields the later messages of all branches, with their positions."""
        query = "SELECT position, body FROM messages WHERE position > ? ORDER BY 1"
        for position, body in self._database.execute(query, (after,)):
            yield position, msgspec.json.decode(body)

    def count(self, after: int = 0) -> int:
        query = f"SELECT count(*) FROM messages WHERE position > :after AND {self._current}"
        removed = sum(body is None and at > after for at, body in self._edits().items())
        return self._scalar(query, {"after": after, "leaf": self.leaf}) - removed

    def count_off_branch(self) -> int:
        return self._scalar(f"SELECT count(*) FROM messages WHERE NOT {self._current}", {"leaf": self.leaf})

    def _edits(self) -> dict[int, bytes | None]:
        """The latest edit of each message, where both are on the branch."""
        query = (
            f"SELECT position, body FROM edits WHERE {self._current} AND EXISTS "
            f"(SELECT 1 FROM messages WHERE position = edits.position AND {self._current}) ORDER BY rowid"
        )
        return dict(self._database.execute(query, {"leaf": self.leaf}))

    def _counted_back(self, position: int, kept: IdRanges, edits: dict[int, bytes | None]) -> IdRanges:
        query = (
            f"SELECT position FROM messages WHERE position BETWEEN :first AND :last AND {self._current} ORDER BY 1 DESC"
        )
        rows = self._database.execute(query, {"first": kept[0][0], "last": position - 1, "leaf": self.leaf})
        earlier = (at for (at,) in rows if edits.get(at, True))
        return ranges.of(distance for distance, at in enumerate(earlier, 1) if ranges.holds(kept, at))

    def _fork(self) -> None:
        self.has_forked = True
        self._changed(0)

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
