"""One session in the daemon: its actor, its clients, and the way from a decision to the disk."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from sidecar import engine
from sidecar.config.settings import Settings, SummarizerName
from sidecar.dialects.models import facts_for
from sidecar.dialects.registry import dialect_named
from sidecar.draft import Draft, Rules
from sidecar.engine import preparing, restoring
from sidecar.engine.arrays.sync import ClientView
from sidecar.engine.fallback import SummaryStatus
from sidecar.engine.repair import repair_after_damage
from sidecar.engine.request_stats import RecentRequests
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history.apply import start
from sidecar.history.state import Profile, Session
from sidecar.sessions import notifications
from sidecar.sessions.clients import Client, Clients
from sidecar.sessions.loaded import LoadedSession, Params, SegmentFailed
from sidecar.sessions.maintenance import Maintenance
from sidecar.sessions.runtime import Actor, Runtime
from sidecar.sessions.summary_jobs import Scheduler
from sidecar.storage.listing import row_of
from sidecar.storage.store import Store, exists
from sidecar.summarizers.choice import summarizer_for
from sidecar.summarizers.interface import Summarizer
from sidecar_protocol.notifications import ChangedNotice, ChangeKind, ListChange, ListedNotice
from sidecar_protocol.options import Options

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class LiveSession:
    """It may not be loaded, or exist on disk. Its coroutines belong within a turn of `actor`.

    `views` has what each client that keeps its own array last knew. `damage` tells what loading set aside.
    """

    def __init__(self, session_id: str, runtime: Runtime) -> None:
        self.id, self.runtime, self.actor = session_id, runtime, Actor()
        self.last_used = time.monotonic()
        self._loaded: tuple[LoadedSession, Maintenance] | None = None
        self._settings: tuple[object, Settings] | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forgets the clients and the past, which a new session of the same name must not have."""
        self.clients, self.recent_requests, self.scheduler = Clients(), RecentRequests(), Scheduler(self)
        self.views: WeakKeyDictionary[Client, ClientView] = WeakKeyDictionary()
        self.damage: tuple[str, ...] = ()
        self._is_crowded, self._last_revision, self._cache_used_at = False, 0, 0.0

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    @property
    def loaded(self) -> LoadedSession:
        assert self._loaded
        return self._loaded[0]

    @property
    def session(self) -> Session:
        return self.loaded.session

    @property
    def is_quiet(self) -> bool:
        return not (self.actor.is_busy or self.scheduler.running or (self.is_loaded and self.loaded.is_being_read))

    @property
    def idle_ms(self) -> int:
        """How long the provider has at least gone without a request for this conversation."""
        return 0 if self.scheduler.running else max(int((time.time() - self._cache_used_at) * 1000), 0)

    def note_cache_use(self) -> None:
        self._cache_used_at = time.time()

    async def exists(self) -> bool:
        return self.is_loaded or await self.runtime.in_thread(exists, self.runtime.home, self.id)

    async def create(self, created: ev.Created) -> None:
        self.settings(created.profile)  # Refuses a bad environment before anything is stored.
        now = time.time()
        session = start(created, now)
        session.revision, session.updated_at = 1, now
        store = await self.runtime.in_thread(Store.create, self.runtime.home, ev.Change(1, now, (created,)), session)
        await self._take_up(store, session)
        self.announce_listed("create")

    async def load(self, client: Client) -> None:
        """Notes who is calling, and reads the session from disk if need be."""
        self.last_used = time.monotonic()
        self.clients.called_by(client)
        if self.is_loaded and self.loaded.store.warnings:
            await self.unload()  # A read met damage, which opening sets aside.
        if self.is_loaded:
            return
        opened = await self.runtime.in_thread(Store.open, self.runtime.home, self.id)
        await self._take_up(opened.store, opened.session)
        self.damage = opened.warnings
        for warning in opened.warnings:
            self.clients.warn(warning)
        if opened.warnings:
            await self.commit(repair_after_damage)
        if restoring.may_be_unsettled(opened.session):
            await self.commit(restoring.settle_after_crash)

    async def unload(self) -> None:
        if self._loaded:
            loaded, maintenance = self._loaded
            maintenance.stop()
            self.scheduler.close()
            await loaded.reads_ended()
            self._loaded, self._last_revision = None, loaded.session.revision
            await self.runtime.in_thread(loaded.close)

    async def commit(
        self, decide: Callable[[Draft, *Arguments], T], *arguments: *Arguments, profile: Profile | None = None
    ) -> T:
        """Has the engine fill a draft, stores it, and tells the clients. `profile` is one that it is about to store."""
        draft = self.draft(profile)
        try:
            result = await self._decide_and_save(draft, decide, *arguments)
        except SegmentFailed as failure:  # A segment is only a view of the log, so the session need not stop for it.
            lost = notifications.lost_compactions(draft, str(failure))
            rules = replace(draft.rules, options=replace(draft.options, compaction_mode="transcript"))
            draft = Draft(draft.base, rules, draft.now)
            draft.emit(*map(ev.Attempted, lost))
            result = await self._decide_and_save(draft, decide, *arguments)
            self.clients.warn(f"{failure} The conversation was compacted without a segment, and nothing is lost.")
        return result

    async def without_secrets(self, params: Params) -> Params:
        return await self.runtime.in_thread(self.loaded.without_secrets, params) if self.session.secrets else params

    async def log(self, *events: ev.Event) -> None:
        await self.commit(Draft.emit, *events)

    def settings(self, profile: Profile | None = None) -> Settings:
        """Resolves the profile, the clients' environment and the configuration. Refuses a bad variable or option."""
        profile, configuration = profile or self.session.profile, self.runtime.configuration
        key = configuration.generation, profile, self.clients.environment
        if self._settings is None or self._settings[0] != key:
            self._settings = key, configuration.resolve(profile.model.name, profile.options, self.clients.environment)
        return self._settings[1]

    @property
    def options(self) -> Options:
        return self.settings().options

    def draft(self, profile: Profile | None = None) -> Draft:
        session, store, settings = self.session, self.loaded.store, self.settings(profile)
        facts = facts_for((profile or session.profile).model.name, session.dialect, settings.facts)
        count, paths = self.runtime.vocabulary.counter, (str(store.folder.log), str(store.folder.segment_index))
        rules = Rules(dialect_named(session.dialect), settings.options, facts, count, store.restore, *paths)
        return Draft(session, rules, time.time())

    def summarizer(self) -> Summarizer:
        settings = self.settings()
        chosen = settings.options.summarizer
        name: SummarizerName = "client" if chosen in ("auto", "extractive") else chosen
        ask_client = partial(self.clients.complete, settings.options.passthrough)
        return summarizer_for(name, settings.summarizers[name], self.clients.environment, ask_client)

    def summary_status(self) -> SummaryStatus:
        chosen, offers = self.options.summarizer, self.clients.offering_model(self.options.passthrough)
        return self.scheduler.status(has_model=bool(offers) if chosen == "auto" else chosen != "extractive")

    def consider_prefire(self) -> None:
        if self.summary_status().may_prefire and (summary_request := preparing.prefire(self.draft())):
            self.scheduler.prefire(summary_request)

    def leave(self, client: Client) -> None:
        if self.clients.leave(client):
            self.announce("turn")

    def announce(self, kind: ChangeKind, *, from_item: int | None = None) -> None:
        """Tells the clients of a change that no draft shows."""
        held = self.clients.lease_holder is not None if kind == "turn" else None
        revision = self.session.revision if self.is_loaded else self._last_revision
        self._announce_change(ChangedNotice(self.id, revision, kind, from_item, held))

    def announce_listed(self, kind: ListChange) -> None:
        """Tells those who watch the list of sessions."""
        for client in self.runtime.list_watchers:
            row = None if kind == "delete" else row_of(self.session)
            client.notify("session/listed", ListedNotice(self.id, kind, row))

    def announce_usage(self, draft: Draft | None = None, warning: str | None = None) -> None:
        if self.is_loaded and self.clients.following:
            notice = notifications.usage(draft or self.draft(), self.scheduler.running, warning)
            self.clients.notify("session/usage", notice)
        if warning:
            self.clients.warn(warning)

    def announce_crowding(self, warning: str | None) -> None:
        """Warns that little room is left, once for as long as that lasts."""
        if warning and not self._is_crowded:
            self.announce_usage(warning=warning)
        self._is_crowded = warning is not None

    def _announce_change(self, notice: ChangedNotice) -> None:
        self.clients.notify("session/changed", notice)
        if notice.kind != "turn":
            self.announce_listed(notice.kind)

    async def _take_up(self, store: Store, session: Session) -> None:
        await self.runtime.in_thread(self.runtime.vocabulary.wait_for_cache)
        loaded = await self.runtime.in_thread(LoadedSession, self.runtime, store, session)
        self._loaded = loaded, Maintenance(self.runtime, self.actor, loaded)
        # The log does not record each request. Its last change stands in, as a request is followed by its reply.
        self._cache_used_at = max(self._cache_used_at, session.updated_at)
        self._loaded[1].after_change()

    async def _decide_and_save(
        self, draft: Draft, decide: Callable[[Draft, *Arguments], T], *arguments: *Arguments
    ) -> T:
        def work() -> T:
            result = engine.decide(draft, decide, *arguments)
            if (author := draft.base.author) and draft.session.author is None and self.clients.is_called_by(author):
                draft.emit(ev.Authored(author))  # Its own further changes do not put a client behind.
            if draft.events:
                self.loaded.save(draft)
            return result

        try:
            result = await self.runtime.in_thread(work)
        except Refusal as refusal:
            if refusal.data.reason == "storageFailed":
                for record in notifications.lost_compactions(draft, str(refusal)):
                    self.clients.notify("session/compaction", record)
            raise
        if draft.events:
            self._adopt(draft)
        return result

    def _adopt(self, draft: Draft) -> None:
        """Makes a stored draft the session's state."""
        assert self._loaded
        self.loaded.session, announced = draft.session, self.scheduler.announced
        self.scheduler.notice(draft)
        for record in notifications.compactions(draft, announced):
            self.clients.notify("session/compaction", record)
        if changed := notifications.changed(draft):
            self._announce_change(changed)
        self.announce_usage(draft, " ".join(draft.warnings) or None)
        self._loaded[1].after_change()
