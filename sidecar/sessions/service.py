"""`SessionService`: one method for each operation of the protocol."""

import logging
import os
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Protocol, TypeVar, TypeVarTuple

import anyio
from msgspec.structs import asdict, fields, replace

import sidecar_protocol as wire
from sidecar.config.configuration import Configuration
from sidecar.config.layers import merged_options
from sidecar.draft import Draft
from sidecar.engine import appending, learned, opening, pins_and_drops, preparing, reporting, restoring
from sidecar.engine.arrays import alignment, passthrough
from sidecar.engine.arrays.sync import ClientView
from sidecar.engine.repair import repair
from sidecar.engine.request_stats import tokens_by_kind, tokens_by_tool, usage_of
from sidecar.errors import Refusal
from sidecar.history.events import Rewound
from sidecar.history.state import Secret, Session
from sidecar.recall.across import SessionSearch
from sidecar.recall.archive import Archive
from sidecar.recall.documents import parse_uri, request_document
from sidecar.recall.inspection import handover, shares, spending, timeline, whereabouts
from sidecar.sessions import validation
from sidecar.sessions.clients import Client
from sidecar.sessions.live import LiveSession
from sidecar.sessions.making_room import Waits, try_compact, try_prepare
from sidecar.sessions.registry import Registry
from sidecar.sessions.runtime import Runtime, raise_if_cancelled, uninterrupted
from sidecar.sessions.summary_jobs import Job
from sidecar.sessions.vocabulary import Vocabulary
from sidecar.storage import listing
from sidecar.storage.folder import SessionFolder
from sidecar.storage.secrets import stored_secrets
from sidecar.storage.store import Store, delete_unopened

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_AGENT_KEEPS_ITS_ARRAY = (
    "The agent keeps its own copy of this conversation, so its next request brings those messages back. "
    "To take them back for good, rewind in the agent."
)
_log = logging.getLogger(__name__)


class _NamesSession(Protocol):
    @property
    def session_id(self) -> str | None: ...


class SessionService:
    """Each method raises only `Refusal`. Calls about one session start in the order that they are made."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._registry = runtime, Registry(runtime)

    # The life of a session

    async def open(self, client: Client, params: wire.OpenParams) -> wire.OpenResult:
        live = self._live(params)
        async with live.actor:
            live.clients.called_by(client)
            if live.is_loaded and live.loaded.has_failed:
                await live.unload()  # Its log may have been edited, replaced or removed.
            if is_new := not await live.exists():
                options, secrets = merged_options({}, params.options or {}), await self._secrets_of(params.parent_id)
                await live.create(opening.creation(live.id, params, options, secrets))
            else:
                await live.load(client)
                options = merged_options(live.session.profile.options, params.options or {})
                profile = opening.reopened(live.session, await live.without_secrets(params), options)
                live.settings(profile)  # Refuses options that clash, even if nothing would be stored.
                # Its environment takes over when earlier clients leave, and must not trouble the others then.
                self._runtime.configuration.resolve(profile.model.name, profile.options, client.environment)
                if profile != live.session.profile:
                    await live.commit(opening.configure, profile, profile=profile)
            live.clients.join(client, opens=True)
            for problem in self._runtime.configuration.problems:
                client.warn(problem)
            live.announce_usage()
            now = live.session
            return wire.OpenResult(now.id, now.revision, is_new, now.dialect, now.profile.model, live.damage)

    async def list_sessions(self, _: Client, params: wire.ListParams) -> wire.ListResult:
        validation.check(params)
        loaded = {live.id: listing.row_of(live.session) for live in self._registry.all() if live.is_loaded}
        return await self._runtime.in_thread(listing.page, self._runtime.home, loaded, params)

    async def watch(self, client: Client, params: wire.SessionParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            live.clients.join(client)
            live.announce_usage()
            return wire.RevisionResult(live.session.revision)

    async def watch_list(self, client: Client, _: wire.Empty) -> wire.Empty:
        if client.connected:
            self._runtime.list_watchers.add(client)
        return wire.Empty()

    async def rename(self, client: Client, params: wire.RenameParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            await live.commit(opening.rename, (await live.without_secrets(params)).title)
            return wire.RevisionResult(live.session.revision)

    async def close(self, client: Client, params: wire.SessionParams) -> wire.Empty:
        live = self._live(params)
        async with live.actor:
            if not await live.exists():
                raise Refusal("unknownSession", f"There is no session {live.id!r}.")
            live.leave(client)
            job = live.scheduler.running
            if not (live.clients.following or live.clients.lease_holder or (job and job.waiters)):
                await live.unload()
            return wire.Empty()

    async def delete(self, _: Client, params: wire.SessionParams) -> wire.Empty:
        live = self._live(params)
        async with live.actor:
            await live.unload()
            await self._runtime.in_thread(delete_unopened, self._runtime.home, live.id)
            live.announce("delete")
            live.start_afresh()
            return wire.Empty()

    # A step of the agent

    async def append(self, client: Client, params: wire.AppendParams) -> wire.AppendResult:
        async with self._turn(client, params) as live:
            only_steers = bool(params.info) and all(info and info.steer for info in params.info or ())
            if not only_steers and params.idempotency_key not in live.session.receipts:
                live.clients.require_lease(client)
            result = await live.commit(appending.append, await live.without_secrets(params))
            live.consider_prefire()
            return result

    async def prepare(self, client: Client, params: wire.PrepareParams) -> wire.PrepareResult:
        with Waits(client, params.deadline_ms) as waits:
            while True:
                async with self._turn(client, params) as live:
                    outcome = await try_prepare(live, await live.without_secrets(params), waits)
                if not isinstance(outcome, Job):
                    return outcome
                await waits.wait_for(live, outcome)

    async def report(self, client: Client, params: wire.ReportParams) -> wire.ReportResult:
        async with self._turn(client, params) as live:
            live.clients.require_lease(client)
            live.note_cache_use()
            result = await live.commit(reporting.report, params, live.recent_requests, client)
            if result.warning:
                live.announce_usage(warning=result.warning)
            return result

    async def reset(self, client: Client, params: wire.SessionParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            await live.commit(learned.reset)
            return wire.RevisionResult(live.session.revision)

    async def begin_turn(self, client: Client, params: wire.TurnParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            if not params.force:
                live.clients.require_lease(client)
            if client.connected:
                live.clients.lease_is_extractive = params.extractive
            if client.connected and live.clients.lease_holder is not client:
                live.clients.lease_holder = client
                live.announce("turn")
            return wire.RevisionResult(live.session.revision)

    async def end_turn(self, client: Client, params: wire.TurnParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            if not params.force:
                live.clients.require_lease(client)
            await live.commit(repair)
            if live.clients.lease_holder:
                live.clients.lease_holder = None
                live.announce("turn")
            return wire.RevisionResult(live.session.revision)

    # Changing what the model sees

    async def compact(self, client: Client, params: wire.CompactParams) -> wire.Compaction:
        with Waits(client) as waits:
            while True:
                async with self._turn(client, params) as live:
                    outcome = await try_compact(live, await live.without_secrets(params), waits)
                if not isinstance(outcome, Job):
                    return outcome
                await waits.wait_for(live, outcome)

    async def pin(self, client: Client, params: wire.PinParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            params = await live.without_secrets(params)
            target = params.text or (await self._runtime.in_thread(live.loaded.originals, [params.item_id or 0]))[0]
            await live.commit(pins_and_drops.pin, target)
            return wire.RevisionResult(live.session.revision)

    async def unpin(self, client: Client, params: wire.PinParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            await live.commit(pins_and_drops.unpin, await live.without_secrets(params))
            return wire.RevisionResult(live.session.revision)

    async def drop(self, client: Client, params: wire.DropParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            live.clients.require_lease(client)
            await live.commit(
                pins_and_drops.drop, await self._runtime.in_thread(live.loaded.originals, params.item_ids)
            )
            return wire.RevisionResult(live.session.revision)

    async def rewind(self, client: Client, params: wire.RewindParams) -> wire.RevisionResult:
        async with self._turn(client, params) as live:
            live.clients.require_lease(client)
            await live.commit(_rewind, params, live.loaded.store)
            if live.options.passthrough:
                client.warn(_AGENT_KEEPS_ITS_ARRAY)
            return wire.RevisionResult(live.session.revision)

    async def fork(self, client: Client, params: wire.ForkParams) -> wire.ForkResult:
        new_id = params.new_session_id or _new_session_id()
        with client.progress("Forking the session"):
            async with self._turn(client, params) as live:
                copying = live.loaded.start_read(_copy, live.loaded.store, live.session, new_id, params)
                knows_all = live.views.get(client, ClientView()).revision == live.session.transcript_revision
                view = live.views.get(client, ClientView()) if knows_all else None
            fork = self._registry[new_id]
            async with fork.actor:  # So that nothing uses the fork half made.
                await uninterrupted(copying)
                await fork.load(client)
                fork.announce_listed("create")
                await fork.commit(restoring.settle_fork)
                if view:
                    fork.views[client] = replace(view, revision=fork.session.transcript_revision)
                await fork.unload()
                return wire.ForkResult(new_id)

    async def redact(self, client: Client, params: wire.RedactParams) -> wire.RedactResult:
        with client.progress("Redacting"):
            async with self._turn(client, params) as live:
                live.scheduler.void("text was redacted")
                await live.loaded.reads_ended()
                before = live.session
                live.loaded.session, count = await self._runtime.in_thread(live.loaded.redact, params.text)
                if live.session is not before:
                    live.announce("redact", from_item=1)
                    await live.commit(restoring.settle_redaction)
                forks = await self._runtime.in_thread(listing.forks_of, self._runtime.home, live.id)
                return wire.RedactResult(live.session.revision, count, tuple(forks))

    # Looking at the request

    async def status(self, client: Client, params: wire.SessionParams) -> wire.StatusResult:
        async with self._turn(client, params) as live:
            draft, job = live.draft(), live.scheduler.running
            return wire.StatusResult(
                **asdict(replace(listing.row_of(live.session), usage=usage_of(draft))),
                by_kind=tokens_by_kind(draft),
                by_tool=tokens_by_tool(draft),
                summaries=draft.history.summaries,
                pins=draft.history.pins,
                options={field.encode_name: getattr(draft.options, field.name) for field in fields(draft.options)},
                turn_held=live.clients.lease_holder is not None,
                compacting=job.record(live.session) if job else None,
                learned=learned.listed(draft),
                transcript_tokens=draft.history.transcript_tokens,
                agent_compactions=draft.history.agent_compactions,
                reported=draft.history.reported,
            )

    async def overview(self, client: Client, params: wire.SessionParams) -> wire.OverviewResult:
        async with self._turn(client, params) as live:
            reading = live.loaded.start_read(shares.overview, live.draft())
        return await reading

    async def preview(self, client: Client, params: wire.SessionParams) -> wire.PrepareResult:
        async with self._turn(client, params) as live:
            return await self._runtime.in_thread(preparing.preview, live.draft())

    async def match(self, client: Client, params: wire.ArrayParams) -> wire.MatchResult:
        async with self._turn(client, params) as live:
            array, transcript, past = await live.without_secrets(params), live.loaded.transcript, live.loaded.past
            return await self._runtime.in_thread(alignment.match, live.draft(), array, transcript, past)

    async def quote(self, client: Client, params: wire.ArrayParams) -> wire.PrepareResult:
        async with self._turn(client, params) as live:
            array, transcript, past = await live.without_secrets(params), live.loaded.transcript, live.loaded.past
            profile = opening.reopened(live.session, wire.OpenParams(model=params.model), live.session.profile.options)
            draft = live.draft(profile)
            live.note_cache_use()
            return await self._runtime.in_thread(passthrough.quote, draft, profile, array, transcript, past)

    async def scrub(self, client: Client, params: wire.ArrayParams) -> wire.ScrubResult:
        async with self._turn(client, params) as live:
            array = await live.without_secrets(params)
            return wire.ScrubResult(array.messages, array.system or None) if array != params else wire.ScrubResult()

    # Reading back

    async def explain(self, client: Client, params: wire.ExplainParams) -> wire.ExplainResult:
        async with self._turn(client, params) as live:
            reading = live.loaded.start_read(whereabouts.explain, live.loaded.store, live.session, params.item_id)
        return await reading

    async def timeline(self, client: Client, params: wire.TimelineParams) -> wire.TimelineResult:
        async with self._turn(client, params) as live:
            store, rules = live.loaded.store, live.draft().rules
            reading = live.loaded.start_read(timeline.page, store, live.session, rules, params.cursor)
        return await reading

    async def list_compactions(self, client: Client, params: wire.SessionParams) -> wire.CompactionListResult:
        async with self._turn(client, params) as live:
            reading = live.loaded.start_read(handover.compactions, live.loaded.store, live.session)
        return wire.CompactionListResult(await reading)

    async def handover(self, client: Client, params: wire.HandoverParams) -> wire.HandoverResult:
        async with self._turn(client, params) as live:
            reading = live.loaded.start_read(handover.explain, live.loaded.store, live.draft(), params)
        return await reading

    async def cost(self, _: Client, params: wire.CostParams) -> wire.CostResult:
        async with self._live(params).actor:  # After earlier calls, but with no need to load the session.
            pass
        return await self._runtime.in_thread(spending.cost, self._runtime.home, params)

    async def read_transcript(self, client: Client, params: wire.ReadParams) -> wire.ReadResult:
        return await self._read(client, params, Archive.read, params)

    async def search(self, client: Client, params: wire.SearchParams) -> wire.SearchResult:
        return await self._read(client, params, Archive.search, params)

    async def search_sessions(self, client: Client, params: wire.SessionSearchParams) -> wire.SessionSearchResult:
        """Opens only the sessions whose index is behind their log."""
        validation.check(params)
        search = SessionSearch(self._runtime.home, params)
        behind = await self._runtime.in_thread(search.start)
        with client.progress("Indexing sessions") if behind else nullcontext():
            for session_id in behind:
                raise_if_cancelled()
                try:
                    await self._read(client, wire.SessionParams(session_id), Archive.update_flat_index)
                except Refusal as refusal:
                    search.skip(session_id, str(refusal))
                else:
                    await self._runtime.in_thread(search.add, session_id)
        return await self._runtime.in_thread(search.result)

    async def list_segments(self, client: Client, params: wire.SessionParams) -> wire.SegmentListResult:
        return await self._read(client, params, Archive.segments)

    async def read_segment(self, client: Client, params: wire.SegmentReadParams) -> wire.SegmentReadResult:
        return await self._read(client, params, Archive.read_segment, params)

    async def recall_tools(self, client: Client, params: wire.SessionParams) -> wire.RecallToolsResult:
        return await self._read(client, params, Archive.tools)

    async def recall_call(self, client: Client, params: wire.RecallCallParams) -> wire.RecallCallResult:
        return await self._read(client, params, Archive.call, params)

    async def document(self, client: Client, uri: str) -> str:
        """The text of a `sidecar://` document."""
        address = parse_uri(uri)
        params = wire.SessionParams(address.session_id)
        if address.kind != "request":
            return await self._read(client, params, Archive.document, address)
        async with self._turn(client, params) as live:
            return await self._runtime.in_thread(request_document, live.draft())

    def leave(self, client: Client) -> None:
        """Ends a client's subscriptions and leases, once its connection has ended."""
        self._runtime.list_watchers.discard(client)
        for live in self._registry.all():
            live.leave(client)
        self._registry.sweep()

    def _live(self, params: _NamesSession) -> LiveSession:
        assert isinstance(params, wire.Wire)
        validation.check(params)
        return self._registry[params.session_id or _new_session_id()]

    @asynccontextmanager
    async def _turn(self, client: Client, params: _NamesSession) -> AsyncIterator[LiveSession]:
        """Waits for the session's earlier calls, and gives it loaded."""
        live = self._live(params)
        async with live.actor:
            await live.load(client)
            before = live.session.transcript_revision
            yield live
            view, after = live.views.get(client, ClientView()), live.session.transcript_revision
            if view.revision == before != after:  # A client's own change does not put it behind.
                live.views[client] = replace(view, revision=after)

    async def _read(
        self,
        client: Client,
        params: _NamesSession,
        read: Callable[[Archive, Session, *Arguments], T],
        *arguments: *Arguments,
    ) -> T:
        """Runs a read in a thread, after earlier calls, without blocking later ones."""
        async with self._turn(client, params) as live:
            reading = live.loaded.start_read(read, live.loaded.archive, live.session, *arguments)
        return await reading

    async def _secrets_of(self, session_id: str | None) -> tuple[Secret, ...]:
        if session_id is None:
            return ()
        if (live := self._registry[session_id]).is_loaded:
            return live.session.secrets
        return await self._runtime.in_thread(stored_secrets, SessionFolder(self._runtime.home, session_id))

    def _take_up_configuration(self) -> None:
        """Warns of problems in the configuration. Sessions resolve their settings on their next call."""
        configuration = self._runtime.configuration
        clients = {client for live in self._registry.all() for client in live.clients.following}
        for problem in configuration.problems:
            _log.warning("%s", problem)
            for client in clients:
                client.warn(problem)

    @classmethod
    @asynccontextmanager
    async def running(cls, home: Path, configuration: Configuration) -> AsyncIterator["SessionService"]:
        """Starts the background work, and at the end stores what is pending and lets go of every session."""
        async with anyio.create_task_group() as background:
            runtime = Runtime(home, configuration, Vocabulary(os.environ), background)
            runtime.vocabulary.start()
            service = cls(runtime)
            service._take_up_configuration()
            background.start_soon(configuration.watch, service._take_up_configuration)
            background.start_soon(service._registry.keep_sweeping)
            try:
                yield service
            finally:
                with anyio.CancelScope(shield=True):
                    await service._registry.unload_all()
                background.cancel_scope.cancel()
                runtime.threads.shutdown(wait=False, cancel_futures=True)


def _new_session_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"


def _rewind(draft: Draft, params: wire.RewindParams, store: Store) -> None:
    appending.require_revision(draft.base, params.expected_revision)
    if params.to_revision:
        point = Rewound(params.to_revision)
    else:
        point = store.locate(draft.base, to_turn=params.to_turn, before_item=params.before_item)
    restoring.rewind(draft, point, store.state_at(point.revision, point.before_item))


def _copy(store: Store, session: Session, new_id: str, params: wire.ForkParams) -> None:
    is_whole = not (params.to_turn or params.before_item)
    point = None if is_whole else store.locate(session, to_turn=params.to_turn, before_item=params.before_item)
    store.fork(session, new_id, point, time.time())
