"""One session in the daemon: its actor, its windows, and the way from a decision to the disk."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from sidecar.compaction.compacting import Cause
from sidecar.config.settings import Settings
from sidecar.daemon import announcing
from sidecar.daemon.actor import Actor
from sidecar.daemon.arrays import ArrayHosts
from sidecar.daemon.scheduler import Scheduler
from sidecar.daemon.stored import Stored
from sidecar.daemon.surroundings import Surroundings
from sidecar.daemon.transport.interface import Peer
from sidecar.daemon.upkeep import Upkeep
from sidecar.daemon.windows import Windows
from sidecar.dialects.models import facts_for
from sidecar.dialects.registry import dialect_named
from sidecar.draft import Draft, Rules
from sidecar.engine.framing import recount
from sidecar.engine.handed import HandedOut
from sidecar.engine.repair import repair_after_damage
from sidecar.engine.status import usage_of
from sidecar.errors import Refusal
from sidecar.history.events import Compacted
from sidecar.history.state import Profile, Session
from sidecar.recall.archive import Archive
from sidecar.storage.store import Store
from sidecar_protocol.notifications import ChangedNotice, ChangeKind, UsageNotice

T = TypeVar("T")


class LiveSession:
    """Outside callers use `run`, `change` and `read`. The other coroutines are for commands that the actor runs."""

    def __init__(self, session_id: str, surroundings: Surroundings) -> None:
        self.id, self.surroundings = session_id, surroundings
        self.actor, self.windows, self.handed_out = Actor(), Windows(), HandedOut()
        self.scheduler, self.arrays = Scheduler(self), ArrayHosts()
        self.stored: Stored | None = None
        self.environment: Mapping[str, str] | None = None
        self.warnings: tuple[str, ...] = ()
        self.last_used = time.monotonic()
        self._upkeep = Upkeep(surroundings, self.actor, lambda: self.stored)
        self._settings: tuple[object, Settings] | None = None
        self._crowded = False

    @property
    def is_quiet(self) -> bool:
        return not (self.actor.busy or self.scheduler.running or (self.stored and self.stored.is_being_read))

    def run(self, peer: Peer, command: Callable[[Stored], Awaitable[T]]) -> asyncio.Future[T]:
        """Loads the session first if need be."""

        async def loaded() -> T:
            stored = await self.load(peer)
            before = stored.session.transcript_revision
            result = await command(stored)
            if (after := stored.session.transcript_revision) != before:
                self.arrays.credit(peer, before, after)
            return result

        return self.actor.ask(loaded)

    def change(self, peer: Peer, decide: Callable[[Draft], T], *, in_turn: bool = False) -> asyncio.Future[T]:
        async def command(stored: Stored) -> T:
            if in_turn:
                self.windows.require_turn(peer)
            return await self.commit(stored, decide)

        return self.run(peer, command)

    async def read(self, peer: Peer, work: Callable[[Archive, Session], T]) -> T:
        """Starts in order, then steps aside."""

        async def start(stored: Stored) -> asyncio.Future[T]:
            return stored.start_read(work)

        return await (await self.run(peer, start))

    async def load(self, peer: Peer) -> Stored:
        self.last_used = time.monotonic()
        if self.environment is None:
            self.environment = peer.environment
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
        await self.refresh_segments(stored)
        self._upkeep.after_change(stored)
        return stored

    async def unload(self) -> None:
        self.scheduler.void("the session was closed")
        self._upkeep.stop()
        if stored := self.stored:
            await stored.reads_ended()
            self.stored = None
            await self.surroundings.in_thread(stored.close)

    def forget(self) -> None:
        """After a deletion: a new session of the same name starts with no windows and no past."""
        self.windows, self.handed_out, self.scheduler = Windows(), HandedOut(), Scheduler(self)
        self.environment, self.warnings, self.arrays = None, (), ArrayHosts()

    async def refresh_segments(self, stored: Stored) -> None:
        if stored.session.next_segment > 1:
            await self.surroundings.in_thread(lambda: stored.archive.refresh(stored.session))

    async def commit(self, stored: Stored, decide: Callable[[Draft], T], profile: Profile | None = None) -> T:
        """Decides and stores in one worker thread, then tells the windows. `profile` is one about to be stored."""
        draft = self.draft(stored, profile)

        def work() -> T:
            if draft.history.estimated and not draft.rules.count.estimated:
                recount(draft)
            result = decide(draft)
            if draft.events:
                stored.save(draft)
            return result

        try:
            result = await self.surroundings.in_thread(work)
        except Refusal as refusal:
            if refusal.data.reason == "storageFailed":
                self._announce_lost_compactions(stored, draft, refusal)
            raise
        if draft.events:
            stored.session = draft.session
            self._announce(draft)
            self._upkeep.after_change(stored)
        return result

    def draft(self, stored: Stored, profile: Profile | None = None) -> Draft:
        session, folder = stored.session, stored.store.folder
        profile = profile or session.profile
        settings = self.settings(profile)
        rules = Rules(
            dialect_named(session.dialect),
            settings.options,
            facts_for(profile.model.name, session.dialect, settings.facts),
            self.surroundings.vocabulary.counter,
            stored.store.restore,
            str(folder.log),
            str(folder.segment_index),
        )
        return Draft(session, rules, time.time())

    def settings(self, profile: Profile) -> Settings:
        configuration, environment = self.surroundings.configuration, self.environment or {}
        key: Any = configuration.generation, profile, environment
        if self._settings is None or self._settings[0] != key:
            self._settings = key, configuration.resolve(profile.model.name, profile.options, environment)
        return self._settings[1]

    def announce(self, kind: ChangeKind, *, from_item: int | None = None) -> None:
        """For what no draft shows."""
        revision = self.stored.session.revision if self.stored else 0
        held = self.windows.holder is not None if kind == "turn" else None
        self.windows.notify("session/changed", ChangedNotice(self.id, revision, kind, from_item, held))

    def announce_usage(self, draft: Draft | None = None, warning: str | None = None) -> None:
        if self.stored:
            draft = draft or self.draft(self.stored)
            usage, job = usage_of(draft), self.scheduler.running
            notice = UsageNotice(
                self.id,
                usage.used,
                usage.size,
                usage.estimated,
                draft.result().revision,
                job.status if job else None,
                warning,
            )
            self.windows.notify("session/usage", notice)
        if warning:
            self.windows.warn(warning)

    def announce_crowding(self, warning: str | None) -> None:
        """Once, for as long as it lasts."""
        if warning and not self._crowded:
            self.announce_usage(warning=warning)
        self._crowded = warning is not None

    def _announce(self, draft: Draft) -> None:
        announced = self.scheduler.announced
        self.scheduler.notice(draft)
        for record in announcing.compactions(draft, announced):
            self.windows.notify("session/compaction", record)
        if changed := announcing.changed(draft):
            self.windows.notify("session/changed", changed)
        self.announce_usage(draft)

    def _announce_lost_compactions(self, stored: Stored, draft: Draft, refusal: Refusal) -> None:
        for record in (event.record for event in draft.events if isinstance(event, Compacted)):
            cause = Cause(record.trigger, str(refusal), record.compaction_id)
            self.windows.notify(
                "session/compaction", cause.record(self.draft(stored), "failed", record.strategy, record.source_ids)
            )
