"""The bytes of the log's lines. docs/storage.md describes them for other readers."""

from secrets import token_hex
from typing import NamedTuple, Self
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from sidecar.errors import Refusal
from sidecar.history.events import Change, Event
from sidecar.history.state import Session
from sidecar_protocol.common import Natural

VERSION = 1
UNREADABLE = (ValueError, msgspec.MsgspecError, RecursionError)
"""All that msgspec raises for bad bytes."""

_SEAL = b'{"crc":"%08x",'
SEAL_SIZE = len(_SEAL % 0)
_EVENTS = b',"events":'


class Header(Struct, frozen=True):
    """The first line. `id` changes whenever the log is rewritten, which voids all that was derived from it."""

    version: int
    id: str = ""

    @classmethod
    def new(cls) -> Self:
        return cls(VERSION, token_hex(8))

    def encode(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


class Counters(Struct, frozen=True, array_like=True):
    """The first unused numbers. They only grow, so the log can be bisected by any of them."""

    item: Natural
    summary: Natural
    segment: Natural

    @classmethod
    def of(cls, session: Session) -> Self:
        return cls(session.next_item, session.next_summary, session.next_segment)

    def reserve_in(self, session: Session) -> None:
        session.next_item = max(session.next_item, self.item)
        session.next_summary = max(session.next_summary, self.summary)
        session.next_segment = max(session.next_segment, self.segment)


class Head(Struct, frozen=True, omit_defaults=True):
    """What a line says before its events. `follows` is the revision of the line before, where it skips some."""

    revision: Natural
    time: float
    next: Counters
    follows: int | None = None

    @classmethod
    def of(cls, change: Change, after: Session, previous_revision: int) -> Self:
        follows = None if previous_revision == change.revision - 1 else previous_revision
        return cls(change.revision, change.time, Counters.of(after), follows)

    @property
    def previous_revision(self) -> int:
        return self.revision - 1 if self.follows is None else self.follows

    def comes_after(self, revision: int) -> bool:
        return self.previous_revision == revision < self.revision


class Position(Struct, frozen=True):
    """One line of one log: enough to go on after it, and to tell whether it is still there."""

    log: str
    start: int
    end: int
    seal: str
    head: Head

    @classmethod
    def of(cls, log: str, start: int, data: bytes, head: Head) -> Self:
        return cls(log, start, start + len(data), checksum_of(data), head)


class Line(NamedTuple):
    """A line whose checksum holds."""

    position: Position
    data: bytes

    def raw_events(self) -> list[Raw]:
        try:
            return _decode_body(self.data).events
        except UNREADABLE as error:
            raise _too_new(self.position.head, error) from error

    def change(self) -> Change:
        head = self.position.head
        # Each event gets its own bytes, or one small message would keep a huge line in memory.
        events = tuple(decode_event(bytes(raw), head) for raw in self.raw_events())
        return Change(head.revision, head.time, events)


class _Body(Struct):
    events: list[Raw]


_decode_body = msgspec.json.Decoder(_Body).decode
_decode_head = msgspec.json.Decoder(Head).decode
_event_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def sealed(json_object: bytes) -> bytes:
    """Makes a JSON object one line, whose first field is the checksum of the rest."""
    rest = json_object[1:].replace(b"\n", b" ").replace(b"\r", b" ")  # In JSON a line end can only be white space.
    return _SEAL % crc32(rest) + rest + b"\n"


def is_sealed(data: bytes) -> bool:
    size = len(data)
    while size and data[size - 1] in b" \t\r\n":
        size -= 1
    return data[:SEAL_SIZE] == _SEAL % crc32(memoryview(data)[SEAL_SIZE:size])


def checksum_of(data: bytes) -> str:
    """What a sealed line gives as its checksum."""
    return data[SEAL_SIZE - 10 : SEAL_SIZE - 2].decode("latin-1")


def encode_line(head: Head, events: tuple[Event, ...]) -> bytes:
    return sealed(msgspec.json.encode(head)[:-1] + _EVENTS + msgspec.json.encode(events) + b"}")


def decode_head(data: bytes) -> Head | None:
    """Decodes a line up to its events. None if it is damaged."""
    try:
        return _decode_head(data[: data.index(_EVENTS)] + b"}") if is_sealed(data) else None
    except UNREADABLE:
        return None


def decode_header(data: bytes) -> Header | None:
    """Decodes the first line. None if it is damaged."""
    try:
        header = msgspec.json.decode(data, type=Header)
    except UNREADABLE:
        return None
    if header.version > VERSION:
        message = f"The log has format version {header.version}, and this release reads up to {VERSION}. Upgrade."
        raise Refusal("storageFailed", message)
    return header


def decode_event(data: bytes | Raw, head: Head) -> Event:
    try:
        return _event_decoder.decode(data)
    except UNREADABLE as error:
        raise _too_new(head, error) from error


def _too_new(head: Head, error: Exception) -> Refusal:
    """The refusal for an unknown event. Its checksum holds, so it is no damage: a later release wrote it."""
    message = f"Revision {head.revision} of the log holds an event that this release cannot read ({error}). Upgrade."
    return Refusal("storageFailed", message)
