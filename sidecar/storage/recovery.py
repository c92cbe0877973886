"""Sets damage aside, and makes a sound log of what is left."""

import os
import time
from collections.abc import Callable, Iterator
from itertools import chain, count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.apply import start
from sidecar.history.state import History
from sidecar.storage import files
from sidecar.storage.folder import SessionFolder
from sidecar.storage.lines import UNREADABLE, Counters, Line
from sidecar.storage.reader import Garbage, LogReader
from sidecar.storage.replay import Replayer, rewinds_in
from sidecar.storage.snapshots import Snapshot
from sidecar.storage.writer import NewLog

_SMALLEST_CHANGE = 60  # In bytes, and no event that appends a message is smaller either.
_SMALLEST_COMPACTION = 200


def cut_off(folder: SessionFolder, torn: Garbage) -> str:
    """Removes a line that a crash left unfinished, and returns the warning."""
    aside = _unused_name(folder)
    files.replace_file(aside, torn.data, durable=True)
    descriptor = files.open_to_append(folder.log)
    try:
        files.truncate(descriptor, torn.start)
        files.sync(descriptor)
    finally:
        os.close(descriptor)
    return f"The log ended in an unfinished line, as a crash leaves it. Its {len(torn.data)} bytes are in {aside}."


def repair(folder: SessionFolder, mirror: Snapshot | None) -> tuple[Snapshot, str]:
    """Replaces the log with what can be salvaged, and returns the new state and the warning."""
    aside = _unused_name(folder)
    with files.temporary(folder.log) as draft, files.temporary(folder.damaged) as rejects:
        with (
            LogReader(folder.log) as log,
            files.writing(draft, durable=True) as add,
            files.writing(rejects, durable=True) as reject,
        ):
            salvage, new = Salvage(folder, log, mirror, reject), NewLog(add)
            for change in salvage.changes():
                position = new.add(change, salvage.session)
        if salvage.rejected_bytes:
            files.make_folder(folder.damaged, durable=True)
            files.rename(rejects, aside)
            files.sync_folder(folder.damaged)
        # The mirror stays to the end, because it may be the only witness of lines lost from the log's end.
        folder.remove_all_but(draft, folder.mirror, folder.repair_due, folder.segments)
        files.rename(draft, folder.log)
    folder.remove_all_but(folder.segments)
    lost = ", ".join(ranges.span((pair,)) for pair in salvage.lost[:20]) or "none known"
    kept = f" {salvage.rejected_bytes} unreadable bytes are set aside in {aside}." if salvage.rejected_bytes else ""
    warning = f"The log was damaged and is repaired. Revisions lost: {lost}.{kept}"
    if salvage.session.profile == salvage.doubtful_profile:
        warning += " The model and the options come from a damaged line, so give them again."
    return Snapshot(salvage.session, position), warning


class Salvage:
    """Replays the sound lines of a damaged log. `session` is the state after the change last yielded."""

    def __init__(
        self, folder: SessionFolder, log: LogReader, mirror: Snapshot | None, reject: Callable[[bytes], None]
    ) -> None:
        self._session_id, self._log, self._mirror, self._reject = folder.session_id, log, mirror, reject
        self._first, is_checked = self._first_change()
        created = self._first.events[0]
        assert isinstance(created, ev.Created)
        self.doubtful_profile = None if is_checked else created.profile
        self.session = start(created, self._first.time)
        self.lost: list[tuple[int, int]] = []
        self.rejected_bytes = 0
        self._trailing_bytes = 0

    def changes(self) -> Iterator[ev.Change]:
        session = self.session
        replayer = Replayer(session, rewinds_in(line for line in self._log.scan() if isinstance(line, Line)))
        for line in self._log.scan():
            if isinstance(line, Garbage) or line.position.head.revision <= session.revision:
                self._reject(line.data)
                self.rejected_bytes += len(line.data)
                self._trailing_bytes += len(line.data) if isinstance(line, Garbage) else 0
                continue
            head, self._trailing_bytes = line.position.head, 0
            if head.previous_revision > session.revision:
                self.lost.append((session.revision + 1, head.previous_revision))
            if session.revision == 0 and head.revision > self._first.revision:
                yield replayer.apply(self._first)
            yield replayer.apply(line.change(), head.next, _without_indexes if self.lost else None)
        if session.revision == 0:
            yield replayer.apply(self._first)
        yield replayer.apply(*self._closing_change())

    def _closing_change(self) -> tuple[ev.Change, Counters]:
        """Skips every number that lines lost at the end may have used, and tells the engine that the past changed."""
        session, mirror, unknown = self.session, self._mirror, self._trailing_bytes
        revision = session.revision
        if mirror and mirror.session.revision > revision:
            self.lost.append((revision + 1, mirror.session.revision))
            Counters.of(mirror.session).reserve_in(session)
            revision, unknown = mirror.session.revision, min(unknown, max(0, self._log.end - mirror.position.end))
        changes, compactions = unknown // _SMALLEST_CHANGE, unknown // _SMALLEST_COMPACTION
        counters = Counters(
            session.next_item + changes, session.next_summary + compactions, session.next_segment + compactions
        )
        # A drop of nothing is how the log says that the transcript is no longer what a host last saw.
        events: tuple[ev.Event, ...] = (ev.Removed((), by_host=True), ev.SummaryStored(None), ev.Rewritten("recovery"))
        if session.id != self._session_id:
            forked = ev.Forked(self._session_id, session.id, counters.item, counters.summary, counters.segment)
            events = (forked, *events)
        return ev.Change(revision + changes + 1, time.time(), events), counters

    def _first_change(self) -> tuple[ev.Change, bool]:
        """The creation, and whether a checksum covered it.

        If its line is lost, the mirror knows enough, and failing that the damaged line may.
        """
        sound = next((line.change() for line in self._log.scan() if isinstance(line, Line)), None)
        known = self._mirror.session if self._mirror else None
        mirrored = known and ev.Change(
            1, known.created_at, (ev.Created(known.id, known.dialect, known.profile, known.secrets),)
        )
        for change in chain((sound, mirrored), map(_unchecked, self._log.scan())):
            if change and change.events and isinstance(change.events[0], ev.Created):
                revision, created = change.revision if change is sound else 1, _with_a_budget(change.events[0])
                return ev.Change(revision, change.time, (created,)), change is sound or change is mirrored
        message = f"{self._log.path} has lost the line that gives its dialect and model. Restore it or delete it."
        raise Refusal("storageFailed", message)


def _unchecked(line: Line | Garbage) -> ev.Change | None:
    try:
        return msgspec.json.decode(line.data, type=ev.Change)
    except UNREADABLE:
        return None


def _with_a_budget(created: ev.Created) -> ev.Created:
    """Mends a model whose damaged numbers leave no budget, since the engine counts on one."""
    model = created.profile.model
    if model.max_output_tokens < model.context_window:
        return created
    return replace(created, profile=replace(created.profile, model=replace(model, max_output_tokens=0)))


def _without_indexes(event: ev.Event, history: History) -> ev.Event | None:
    """Rewrites an event to rely on ids alone, since after a loss an index may point at the wrong entry."""
    match event:
        case ev.Inserted():
            return None  # The engine's repair puts back the fillers that are still needed.
        case ev.Appended(leading=False):
            return replace(event, at=None)
        case ev.Compacted():
            return _cut_by_ids(event, history)
    return event


def _cut_by_ids(event: ev.Compacted, history: History) -> ev.Compacted:
    """Limits a compaction to the ids that it covered. Entries that a lost one took stay for the next."""
    entries, sources = history.entries, event.record.source_ids
    leaving = {entry.id for entry in entries if entry.id in event.hoisted or ranges.holds(sources, entry.id)}
    cut = max((index + 1 for index, entry in enumerate(entries) if entry.id in leaving), default=0)
    held = (entry.id for entry in entries[:cut] if entry.id in event.held or (entry.id > 0 and entry.id not in leaving))
    return replace(event, cut=cut, held=tuple(held))


def _unused_name(folder: SessionFolder) -> Path:
    return next(path for number in count(1) if not (path := folder.damaged / f"{number:03}.txt").exists())
