"""Drives a store the way an actor does, with events written by hand."""

from contextlib import contextmanager

import msgspec
import pytest
from msgspec import Raw

from sidecar.dialects.registry import parser
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.apply import Sources, apply_change, start
from sidecar.history.state import Ledger, Profile
from sidecar.storage.store import Store
from sidecar_protocol.common import Model
from sidecar_protocol.compactions import Compaction, Summary
from tests.support.host import unpacked

MODEL = Model(name="m", context_window=10_000, max_output_tokens=1_000)
EVERYTHING = ((1, 2**53),)


def raw(value):
    return Raw(value if isinstance(value, bytes) else msgspec.json.encode(value))


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@contextmanager
def refused(reason, match=None):
    with pytest.raises(Refusal, match=match) as caught:
        yield
    assert caught.value.data.reason == reason


def contents(folder):
    return {str(path.relative_to(folder)): unpacked(path) for path in folder.rglob("*") if path.is_file()}


class Script:
    """`states` holds the session after each acknowledged revision."""

    def __init__(self, store, session, warnings=()):
        self.store, self.session, self.warnings = store, session, warnings
        self.folder = store.folder
        self.states = {session.revision: session}

    @classmethod
    def create(cls, home, session_id="s", dialect="openai-chat", **profile):
        created = ev.Created(session_id, dialect, Profile(MODEL, **profile))
        first, session = ev.Change(1, 100.0, (created,)), start(created, 100.0)
        apply_change(session, first, Sources(parser(dialect), None))
        return cls(Store.create(home, first, session), session)

    @classmethod
    def open(cls, home, session_id="s"):
        return cls(*Store.open(home, session_id))

    def commit(self, *events):
        after = self.session.copy()
        change = ev.Change(after.revision + 1, after.updated_at + 1, events)
        apply_change(after, change, Sources(parser(after.dialect), self.store.restore))
        self.store.commit(change, after)
        self.session = self.states[after.revision] = after

    def appended(self, *messages, turn=None, **fields):
        events, turn = [], self.session.history.turns if turn is None else turn
        for item_id, message in enumerate(messages, self.session.next_item):
            starts_turn = isinstance(message, dict) and message.get("role") == "user"
            turn += starts_turn
            events.append(ev.Appended(item_id, raw(message), 10, turn, starts_turn, **fields))
        return events

    def append(self, *messages, **fields):
        self.commit(*self.appended(*messages, **fields))

    def chat(self, turns, padding=0):
        for _ in range(turns):
            self.append(user(f"question {self.session.next_item}" + "." * padding))
            self.append(assistant(f"answer {self.session.next_item}" + "." * padding))
            self.tidy()
        return self

    def compact(self, keep=2, text="summary", ledger=None):
        session, cut = self.session, max(0, len(self.session.history.entries) - keep)
        ids = ranges.of(entry.id for entry in session.history.entries[:cut])
        summary = Summary(
            id=session.next_summary,
            level=1,
            summarizer="x",
            prompt_version="1",
            source_ids=ids,
            time=1.0,
            text=text,
            tokens=5,
        )
        record = Compaction(
            session_id=session.id,
            compaction_id="c",
            status="completed",
            trigger="manual",
            strategy="single",
            reason="asked",
            before=2,
            after=1,
            source_ids=ids,
            summary=summary,
        )
        head = ev.Headed(ledger or Ledger(), (ev.OwnMessage(session.next_own, raw(user(text)), 5),), (summary,))
        segment = ev.Segment(session.next_segment, "verbose")
        self.commit(ev.Compacted(record, cut, segment=segment), head, ev.Rewritten("compaction"))

    def rewind(self, **where):
        self.commit(self.store.locate(self.session, **where), ev.Rewritten("rewind"))

    def edit(self, item_id, message):
        """What a host that passes its whole array causes: a rewind and an append in one change."""
        point = self.store.locate(self.session, before_item=item_id)
        self.commit(point, *self.appended(message, turn=self.store.restore(point).turns))

    def redact(self, text):
        self.session, count = self.store.redact(self.session, text, 999_999.0)
        return count

    def tidy(self):
        self.store.tidy(self.session)

    def close(self):
        self.store.close(self.session)

    def crash(self):
        """Lets go of the files as a killed process does."""
        self.store._release()

    def reopened(self):
        self.close()
        return Script.open(self.folder.home, self.folder.session_id)

    def live_ids(self):
        return [entry.id for entry in self.session.history.entries]

    def stored_ids(self, ids=EVERYTHING, **order):
        return [original.event.id for original in self.store.originals(ids, **order)]

    def message(self, item_id):
        return msgspec.json.decode(next(self.store.originals(((item_id, item_id),))).event.message)
