"""One session in the daemon: its actor, its windows, and the way from a decision to the disk."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sidecar.draft import Draft
from sidecar.engine.framing import recount
from sidecar.engine.handed import HandedOut
from sidecar.engine.opening import may_be_unsettled, settle_after_crash
from sidecar.engine.preparing import Wanted, may_prefire
from sidecar.engine.repair import repair_after_damage
from sidecar.errors import Refusal
from sidecar.history.events import Attempted, Event, Noted
from sidecar.history.state import Profile, Session
from sidecar.recall.archive import Archive
from sidecar.sessions import announcing
from sidecar.sessions.actor import Actor
from sidecar.sessions.arrays import ArrayHosts
from sidecar.sessions.client import Client
from sidecar.sessions.drafting import Drafting, without_segments
from sidecar.sessions.jobs import Job
from sidecar.sessions.reading_ahead import Reader
from sidecar.sessions.scheduler import Scheduler
from sidecar.sessions.stored import SegmentFailed, Stored
from sidecar.sessions.surroundings import Surroundings
from sidecar.sessions.upkeep import Upkeep
from sidecar.sessions.windows import Windows
from sidecar.storage.store import Store
from sidecar_protocol.notifications import ChangedNotice, ChangeKind

T = TypeVar("T")


class LiveSession:
    """Outside callers use `ask`, `run`, `change` and `read`. The rest is for commands that the actor runs."""

    def __init__(self, session_id: str, surroundings: Surroundings) -> None:
        self.id, self.surroundings = session_id, surroundings
        self.actor, self.windows = Actor(), Windows()
        self.drafting = Drafting(surroundings, self.windows)
        self.draft = self.drafting.draft
        self.stored: Stored | None = None
        self.last_used = time.monotonic()
        self.upkeep = Upkeep(surroundings, self.actor, lambda: self.stored)
        self.reader = Reader(surroundings)
        self.start_afresh()

    def start_afresh(self) -> None:
        """After a deletion too: a new session of the same name has no windows and no past."""
        self.windows.clear()
        self.handed_out, self.scheduler, self.arrays = HandedOut(), Scheduler(self), ArrayHosts()
        self.warnings: tuple[str, ...] = ()
        self._crowded, self._last_revision, self._note_checked_at = False, 0, 0

    @property
    def session(self) -> Session:
        assert self.stored
        return self.stored.session

    @property
    def is_quiet(self) -> bool:
        return not (self.actor.busy or self.scheduler.running or (self.stored and self.stored.is_being_read))

    async def ask(self, command: Callable[[], Awaitable[T]]) -> T:
        """A command that has begun gets its own answer, so that a call refused as cancelled has changed nothing."""
        outcome: asyncio.Future[T] | None = None

        async def begin() -> None:
            nonlocal outcome
            outcome = asyncio.Future()
            try:
                outcome.set_result(await command())
            except Exception as error:
                outcome.set_exception(error)

        try:
            await self.actor.ask(begin)
        except asyncio.CancelledError:
            if outcome is None:
                raise
        assert outcome
        return await outcome

    def run(self, client: Client, command: Callable[[Stored], Awaitable[T]]) -> Awaitable[T]:
        """Loads the session first if need be."""

        async def loaded() -> T:
            await self.surroundings.traffic.wait_for_way()
            stored = await self.load(client)
            before = stored.session.transcript_revision
            result = await command(stored)
            if (after := stored.session.transcript_revision) != before:
                self.arrays.credit(client, before, after)
            return result

        return self.ask(loaded)

    def change(self, client: Client, decide: Callable[[Draft], T], *, in_turn: bool = False) -> Awaitable[T]:
        async def command(stored: Stored) -> T:
            if in_turn:
                self.windows.require_turn(client)
            return await self.commit(stored, decide)

        return self.run(client, command)

    async def read(self, client: Client, work: Callable[[Archive, Session], T]) -> T:
        """Starts in order, then steps aside."""

        async def start(stored: Stored) -> asyncio.Future[T]:
            return stored.start_read(work)

        return await (await self.run(client, start))

    async def load(self, client: Client) -> Stored:
        self.last_used = time.monotonic()
        self.windows.called_by(client)
        if self.stored and self.stored.store.warnings:
            await self.unload()  # A read met damage, which opening sets aside.
        if self.stored:
            return self.stored
        await self.surroundings.vocabulary.cached()
        opened = await self.surroundings.in_thread(lambda: Store.open(self.surroundings.home, self.id))
        self.stored = stored = Stored(self.surroundings, opened.store, opened.session)
        self.warnings = opened.warnings
        for warning in opened.warnings:
            self.windows.warn(warning)
        if opened.warnings:
            await self.commit(stored, repair_after_damage)
        if may_be_unsettled(opened.session):
            await self.commit(stored, settle_after_crash)
        await stored.refresh_segments()
        self.upkeep.after_change(stored)
        return stored

    async def unload(self) -> None:
        self.upkeep.stop()
        if stored := self.stored:
            self.scheduler.close()
            await stored.reads_ended()
            self.stored, self._last_revision = None, stored.session.revision
            await self.surroundings.in_thread(stored.close)

    async def commit(
        self,
        stored: Stored,
        decide: Callable[[Draft], T],
        profile: Profile | None = None,
        *,
        is_quick: Callable[[Draft], bool] | None = None,
    ) -> T:
        """Decides and stores in one worker thread, then tells the windows. `profile` is one about to be stored.

        A decision that `is_quick` takes less time than the way to a thread and back, so it is made here.
        """
        draft = self.draft(stored, profile)
        try:
            if is_quick and not _needs_recount(draft) and is_quick(draft):
                result = decide(draft)
                return await self._commit(stored, draft, lambda _: result) if draft.events else result
            return await self._commit(stored, draft, decide)
        except SegmentFailed as failure:
            cause = str(failure)
        # A segment is only a view of the log, so the session need not stop for it.
        again = without_segments(draft)
        again.emit(*map(Attempted, announcing.lost_compactions(draft, cause)))
        result = await self._commit(stored, again, decide)
        self.windows.warn(f"{cause} The conversation was compacted without a segment, and nothing is lost.")
        return result

    async def log(self, event: Event) -> None:
        assert self.stored
        await self.commit(self.stored, lambda draft: draft.emit(event))
        if isinstance(event, Noted):
            self.upkeep.after_note(self.stored, self.draft(self.stored))

    def consider_prefire(self, stored: Stored) -> None:
        session, profile = stored.session, stored.session.profile
        if not may_prefire(session, self.drafting.settings(profile).options):
            return
        if session.history.note and session.revision == self._note_checked_at:
            return  # The note held then, and finding that out again takes a walk through the history.
        if self.scheduler.may_prefire and not self.drafting.without_model(profile):
            self._note_checked_at = session.revision
            self.scheduler.prefire(self.draft(stored), self.drafting.summarizer(profile))

    def demand(self, wanted: Wanted) -> Job:
        return self.scheduler.demand(wanted, self.drafting.summarizer(self.session.profile))

    def announce(self, kind: ChangeKind, *, from_item: int | None = None) -> None:
        """For what no draft shows."""
        held = self.windows.holder is not None if kind == "turn" else None
        revision = self.stored.session.revision if self.stored else self._last_revision
        self.windows.notify("session/changed", ChangedNotice(self.id, revision, kind, from_item, held))

    def announce_usage(self, draft: Draft | None = None, warning: str | None = None) -> None:
        if self.stored and self.windows.following:
            notice = announcing.usage(draft or self.draft(self.stored), self.scheduler.running, warning)
            self.windows.notify("session/usage", notice)
        if warning:
            self.windows.warn(warning)

    def announce_crowding(self, warning: str | None) -> None:
        """Once, for as long as it lasts."""
        if warning and not self._crowded:
            self.announce_usage(warning=warning)
        self._crowded = warning is not None

    async def _commit(self, stored: Stored, draft: Draft, decide: Callable[[Draft], T]) -> T:
        def work() -> T:
            if _needs_recount(draft):
                recount(draft)
            result = decide(draft)
            if draft.events:
                stored.save(draft)
            return result

        try:
            result = await self.surroundings.in_thread(work)
        except Refusal as refusal:
            if refusal.data.reason == "storageFailed":
                for record in announcing.lost_compactions(draft, str(refusal)):
                    self.windows.notify("session/compaction", record)
            raise
        if draft.events:
            stored.session = draft.session
            self._announce(draft)
            self.upkeep.after_change(stored, added=draft.session.next_item - draft.base.next_item)
        return result

    def _announce(self, draft: Draft) -> None:
        announced = self.scheduler.announced
        self.scheduler.notice(draft)
        for record in announcing.compactions(draft, announced):
            self.windows.notify("session/compaction", record)
        if changed := announcing.changed(draft):
            self.windows.notify("session/changed", changed)
        self.announce_usage(draft)


def _needs_recount(draft: Draft) -> bool:
    return draft.history.estimated and not draft.rules.count.estimated
