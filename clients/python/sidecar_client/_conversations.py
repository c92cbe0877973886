"""Tells apart the conversations that pass through one wrapped client, so that each has a session of its own."""

import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple
from weakref import WeakValueDictionary

import sidecar_protocol as wire
from sidecar_client._calls import ModelCall
from sidecar_client._errors import InvalidParams, UnknownSession
from sidecar_client._sync import Client, Session
from sidecar_protocol.common import SESSION_ID_PATTERN

_MOST_CONVERSATIONS = 256
_MOST_ASKED = 8
_LONGEST_STORING_S = 2  # Past this it is waiting for a summary, which must hold up no other conversation.


class Route(NamedTuple):
    """The session for a call, if there is one. A call that `branches` leaves it before a stored reply."""

    session_id: str | None
    branches: bool = False
    parent_id: str | None = None


@dataclass(eq=False)
class Conversation:
    """`last` is its newest call without the array, which had `length` messages and was prepared as `revision`.

    `call_ids` are those of the tool calls in the reply to it.
    """

    session: Session
    dialect: wire.DialectName
    parent_id: str | None = None
    opened_as: tuple[wire.Model, bool] | None = None
    last: ModelCall | None = None
    opening: int | None = None
    length: int = 0
    digest: int | None = None
    system_digest: int | None = None
    revision: int | None = None
    is_answered: bool = False
    call_ids: set[str] = field(default_factory=set)

    @property
    def session_id(self) -> str:
        return self.session.id

    @property
    def is_at_work(self) -> bool:
        """Whether the model or a tool is still busy, so that another last message is a twin's and no edit."""
        return not self.is_answered or bool(self.call_ids)

    def begin(self, call: ModelCall) -> None:
        self.last = ModelCall(call.dialect, call.fields | {call.names.messages: []}, call.summarize)
        self.length, self.digest, self.system_digest = len(call.raws), call.digest(len(call.raws)), call.system_digest
        self.revision, self.is_answered, self.call_ids = None, False, set()
        self.opening = None if call.session else call.opening


class Conversations:
    def __init__(self) -> None:
        self._by_session: dict[str, Conversation] = {}
        self._lock = threading.Lock()
        self._routing: WeakValueDictionary[object, threading.Lock] = WeakValueDictionary()

    def __iter__(self) -> Iterator[Conversation]:
        """The most recently used first."""
        with self._lock:
            return reversed(list(self._by_session.values()))

    def get(self, session_id: str) -> Conversation | None:
        return self._by_session.get(session_id)

    @contextmanager
    def routed(self, client: Client, call: ModelCall) -> Iterator[Conversation]:
        """Conversations that open alike are told apart by what is stored, so the caller stores inside this block."""
        with self._lock:
            routing = self._routing.setdefault(call.session or call.opening, threading.Lock())
        is_held = routing.acquire(timeout=_LONGEST_STORING_S)
        try:
            session_id, branches, parent_id = self.find(client, call)
            if session_id is None:
                session_id, parent_id = _new_id(), self._redacted_from(call)
            elif branches:  # An edit, or a twin with the same past. A fork keeps the summaries.
                session_id = client.session(session_id).fork(new_session_id=_new_id())
            yield self._use(client, session_id, parent_id, call)
        finally:
            if is_held:
                routing.release()

    def find(self, client: Client, call: ModelCall) -> Route:
        if call.session:
            return self._named(client, session_id_of(call.session), call.dialect)
        alike = [each for each in self if (each.opening, each.dialect) == (call.opening, call.dialect)]
        digests = {length: call.digest(length) for length in {each.length for each in alike}}
        extended = [
            (each.length, each.system_digest == call.system_digest, each.session_id)
            for each in alike
            if digests.get(each.length) == each.digest and (each.system_digest == call.system_digest or call.has_reply)
        ]
        if extended:
            return Route(max(extended, key=lambda each: each[:2])[2])
        found: list[tuple[bool, int, str]] = []
        for each in alike[:_MOST_ASKED] if call.has_reply else ():
            with suppress(UnknownSession, InvalidParams):
                match = each.session.match(call.raws, system=call.system, tools=call.fields.get("tools"))
                if match.relation in ("continues", "quotes", "branches"):
                    is_edit = match.relation == "continues" and not each.is_at_work
                    found.append((is_edit or not match.missing, match.shared, each.session_id))
        goes_on, _, session_id = max(found, default=(True, 0, None))
        return Route(session_id, not goes_on)

    def _named(self, client: Client, session_id: str, dialect: wire.DialectName) -> Route:
        """A session has one dialect, so calls in another go to a child."""
        stored = dialect
        with suppress(UnknownSession):
            stored = (self.get(session_id) or client.session(session_id).status()).dialect
        is_same = stored == dialect
        return Route(session_id) if is_same else Route(session_id_of(f"{session_id}.{dialect}"), parent_id=session_id)

    def _redacted_from(self, call: ModelCall) -> str | None:
        """A recent session from which text of this call was redacted. Its child keeps that text out."""
        for each in sorted(self, key=lambda each: each.opening != call.opening)[:_MOST_ASKED]:
            with suppress(UnknownSession, InvalidParams):
                if each.session.scrub(call.raws, system=call.system).messages:
                    return each.session_id
        return None

    def _use(self, client: Client, session_id: str, parent_id: str | None, call: ModelCall) -> Conversation:
        with self._lock:
            known = self._by_session.pop(session_id, None)
            conversation = known or Conversation(client.session(session_id), call.dialect, parent_id)
            self._by_session[session_id] = conversation
            is_full = len(self._by_session) > _MOST_CONVERSATIONS
            forgotten = self._by_session.pop(next(iter(self._by_session))) if is_full else None
        if forgotten:
            client.submit("session/close", wire.SessionParams(forgotten.session_id))
        conversation.begin(call)
        return conversation


def session_id_of(name: str) -> str:
    """The name itself if it can be a session's id, and else its hash."""
    return name if re.match(SESSION_ID_PATTERN, name) else sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]


def _new_id() -> str:
    return f"python-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}"
