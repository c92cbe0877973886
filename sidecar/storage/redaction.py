"""The one exception to append-only: writes the log again without a text."""

from collections.abc import Callable, Iterator, Set
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history import frames
from sidecar.history.state import Command, FileUse, Frame, Name, Profile, Quote
from sidecar.storage import files
from sidecar.storage.folder import SessionFolder
from sidecar.storage.lines import UNREADABLE, Line, encode_line
from sidecar.storage.occurrences import Needle, distinctive_words
from sidecar.storage.reader import LogReader
from sidecar.storage.replay import Replayer, first_state, rewinds_in
from sidecar.storage.scrubbing import Scrubber
from sidecar.storage.secrets import secret_of
from sidecar.storage.snapshots import Snapshot
from sidecar.storage.writer import NewLog
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.compactions import Compaction, Fact, Summary
from sidecar_protocol.sessions import Pin

_Rules = dict[str, Callable[[Any], Any]]


class _EventScrubber:
    """Knows which fields of the events hold somebody's text. No other field is touched."""

    def __init__(self, text: str, *, fragments: bool, ordinary: Set[str] = frozenset()) -> None:
        self.messages, given = Scrubber(text, words=fragments), Scrubber(text, words=fragments)
        derived = Scrubber(text, pieces=fragments, ordinary=ordinary)
        self._scrubbers = self.messages, given, derived

        def meta(value: Any) -> Any:
            return msgspec.json.decode(given.free(msgspec.json.encode(value)))

        self._unclipped: _Rules = {"message": given.message}
        self._fields: dict[type, _Rules] = {
            ev.Appended: {"message": self.messages.message, "synthetic": given.label},
            MessageInfo: {"meta": meta, "synthetic": given.label},
            ev.Keyed: {"key": given.label},
            Profile: {"title": derived.text, "workspace": given.text},  # A title may be a clipped prompt.
            Frame: {"system": given.message, "tools": given.message, "settings": given.message},
            Pin: {"text": given.text},
            ev.Replaced: {"message": derived.message},
            ev.Carried: self._unclipped,
            ev.OwnMessage: {"message": derived.message},
            ev.Reduced: {"reason": derived.label},
            Compaction: {"reason": derived.text},
            Summary: {"text": derived.text},
            Fact: {"text": derived.text},
            Quote: {"text": derived.text, "about": derived.text},
            FileUse: {"path": derived.text},
            Command: {"text": derived.text, "detail": derived.text},
            Name: {"text": derived.text},
        }

    @property
    def has_replaced(self) -> bool:
        return any(scrubber.count for scrubber in self._scrubbers)

    def scrub(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.scrub, value))
        if not isinstance(value, Struct):
            return value
        is_unclipped = isinstance(value, ev.Replaced) and value.form == "cleaned"
        rules = self._unclipped if is_unclipped else self._fields.get(type(value), {})
        fields = ((name, getattr(value, name)) for name in value.__struct_fields__)
        return replace(value, **{name: rules.get(name, self.scrub)(old) for name, old in fields if old is not None})


def redact(
    folder: SessionFolder, log: LogReader, text: str, now: float, replace_log: Callable[[Path], None]
) -> tuple[Snapshot, int] | None:
    """The new state and the count, or None if the text is nowhere.

    `replace_log` is the moment of change. The derived files go first, so none can outlive it.
    """
    if not text:
        raise Refusal("invalidParams", "The text to redact is empty.", field="text")
    with files.temporary(folder.log) as draft:
        try:
            if not _is_in_log(log, text) and not any(_is_in_file(path, text) for path in _set_aside(folder)):
                return None
            with files.writing(draft, durable=True) as add:
                redacted = _rewrite(log, NewLog(add), text, now)
        except UNREADABLE as error:
            raise Refusal("storageFailed", f"The log holds JSON that cannot be redacted: {error}") from error
        folder.remove_all_but(draft)
        for path in _set_aside(folder):
            _scrub_file(path, text)
        replace_log(draft)
    try:
        files.sync_folder(folder.path)
    except OSError:
        files.sync_folder(folder.path)  # There is no way back, so this is worth a second try.
    return redacted


def _is_in_log(log: LogReader, text: str) -> bool:
    """Pieces alone do not count: ordinary words are pieces of many texts."""
    needle, scrubber = Needle(text), _EventScrubber(text, fragments=False)
    for line in _with_whole_frames(log):
        if needle.is_in(_as_text(line.data)):
            scrubber.scrub(line.change())
            if scrubber.has_replaced:
                return True
    return False


def _ordinary_pieces(log: LogReader, text: str) -> set[str]:
    """The pieces of the text that stay in what the host has given, and so must stay in our copies of that."""
    whole, pieces = Needle(text, words=True), Needle(text, pieces=True)
    found: set[str] = set()
    for line in _with_whole_frames(log):
        for event in line.change().events if pieces.is_in(_as_text(line.data)) else ():
            if isinstance(event, ev.Appended | ev.Pinned | ev.Framed):
                found |= pieces.pieces_in(whole.replace(_as_text(msgspec.json.encode(event)))[0])
    return found


def _rewrite(log: LogReader, new: NewLog, text: str, now: float) -> tuple[Snapshot, int]:
    """Each change is applied as it is written, so a log that would not load never replaces one that does."""
    ordinary = _ordinary_pieces(log, text)
    scrubber = _EventScrubber(text, fragments=True, ordinary=ordinary)
    needle = Needle(text, pieces=True)
    session = first_state(log)
    session.profile = scrubber.scrub(session.profile)
    replayer = Replayer(session, rewinds_in(log.after(None)))
    for line in _with_whole_frames(log):
        change = scrubber.scrub(line.change()) if needle.is_in(_as_text(line.data)) else line.change()
        new.add(replayer.apply(_with_short_frames(change, session.frame), line.position.head.next), session)
    count = scrubber.messages.count
    redacted = ev.Redacted(count, secret_of(text)), *(ev.Redacted(0, secret_of(w)) for w in distinctive_words(text))
    last = ev.Change(session.revision + 1, now, (*redacted, ev.SummaryStored(None), ev.Rewritten("redact")))
    return Snapshot(session, new.add(replayer.apply(last), session)), count


def _with_whole_frames(log: LogReader) -> Iterator[Line]:
    """The log's lines with each frame spelled out, since a text may lie across what was kept and what changed."""
    frame = Frame()
    for line in log.after(None):
        if b'framed"' not in line.data:
            yield line
            continue
        events = list(line.change().events)
        for at, event in enumerate(events):
            if isinstance(event, ev.Framed | ev.Reframed):
                frame = frames.after(frame, event)
                events[at] = ev.Framed(frame)
        yield Line(line.position, encode_line(line.position.head, tuple(events)))


def _with_short_frames(change: ev.Change, frame: Frame) -> ev.Change:
    events = list(change.events)
    for at, event in enumerate(events):
        if isinstance(event, ev.Framed):
            events[at], frame = frames.event_for(frame, event.frame), event.frame
    return replace(change, events=tuple(events))


def _set_aside(folder: SessionFolder) -> list[Path]:
    return sorted(path for path in folder.damaged.rglob("*") if path.is_file())


def _is_in_file(path: Path, text: str) -> bool:
    needle = Needle(text)
    with path.open("rb") as file:
        return any(needle.is_in(_as_text(line)) for line in file)


def _scrub_file(path: Path, text: str) -> None:
    """Damage may have cut through the text, so its pieces go too."""
    needle = Needle(text, pieces=True)
    with files.replacing(path, durable=True) as add, path.open("rb") as file:
        for line in file:
            add(needle.replace(_as_text(line))[0].encode(errors="surrogateescape"))


def _as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
