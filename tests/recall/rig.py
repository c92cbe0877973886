"""A stored session that tests drive with events, and its archive."""

import json

import msgspec

from sidecar.dialects.registry import parser
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.apply import Sources, apply_change, start
from sidecar.history.state import Profile
from sidecar.recall import archive
from sidecar.recall.archive import Archive
from sidecar.storage.store import Store
from sidecar_protocol.common import Model
from sidecar_protocol.compactions import Compaction, Summary
from sidecar_protocol.reading import RecallCallParams, SearchParams

NOW = 1_800_000_000.0


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def call(name, arguments, call_id="c1", text=None):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return assistant(text) | {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def result(text, call_id="c1"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


class Rig:
    def __init__(self, home, dialect="openai-chat"):
        created = ev.Created("Chat-1", dialect, Profile(Model("model", 100_000, 0)))
        first = ev.Change(1, NOW, (created,))
        self._histories = {}
        self._sources = Sources(parser(dialect), lambda event: self._histories[event.revision])
        self.session = start(created, NOW)
        apply_change(self.session, first, self._sources)
        self.store = Store.create(home, first, self.session)
        self.folder = self.store.folder
        self.archive = Archive(self.store)

    @property
    def index_file(self):
        return self.folder.search if self.store.size > archive.LARGE_LOG else self.folder.flat_index

    def close(self):
        self.archive.close()
        self.store.close(self.session)

    def reopen(self):
        self.archive.close()
        self.archive = Archive(self.store)

    def commit(self, *events):
        session, change = self.session.copy(), ev.Change(self.session.revision + 1, NOW, events)
        apply_change(session, change, self._sources)
        self.store.commit(change, session)
        self.session, self._histories[session.revision] = session, session.history
        return session.revision

    def appended(self, *messages, **fields):
        events, turn = [], self.session.history.turns
        for item_id, message in enumerate(messages, self.session.next_item):
            starts_turn = message["role"] == "user"
            turn += starts_turn
            raw = msgspec.Raw(msgspec.json.encode(message))
            events.append(ev.Appended(item_id, raw, 10, turn, starts_turn=starts_turn, **fields))
        return events

    def append(self, *messages, **fields):
        return self.commit(*self.appended(*messages, **fields))

    def drop(self, *ids):
        return self.commit(ev.Removed(ids, by_host=True))

    def rewind(self, revision):
        return self.commit(ev.Rewound(revision))

    def compaction(self, ids=None, detail="verbose", summary="A summary.", number=None):
        ids = ids or [entry.id for entry in self.session.history.entries]
        source, number = ranges.of(ids), number or self.session.next_segment
        text = Summary(number, 1, "extractive", "1", source, NOW, summary, 5)
        name = f"c{self.session.revision}-{number}"
        record = Compaction(self.session.id, name, "completed", "manual", "extractive", "", 9, 5, source, text)
        return ev.Compacted(record, len(ids), segment=ev.Segment(number, detail))

    def compact(self, **options):
        """Returns the segment's text, as it is on disk."""
        event = self.compaction(**options)
        self.archive.write_segment(self.session, event, NOW)
        self.commit(event)
        return self.folder.segment(event.segment.number).read_bytes().decode()

    def hits(self, query, limit=None, ranked=False):
        return self.archive.search(self.session, SearchParams(self.session.id, query, limit, ranked)).hits

    def found(self, query, **options):
        return [hit.item_id for hit in self.hits(query, **options)]

    def recalled(self, query, **arguments):
        return self.tool("recall_search", {"query": query, **arguments}).text

    def tool(self, name, arguments, max_chars=8000):
        return self.archive.call(self.session, RecallCallParams(self.session.id, name, arguments), max_chars)
