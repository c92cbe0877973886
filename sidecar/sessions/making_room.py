"""Preparing and compacting: the two operations that may have to wait for a model.

Each is a series of attempts. An attempt has a turn of the actor, and ends in a result or in the job to wait for.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

import anyio
from msgspec.structs import replace

from sidecar.engine import fallback, manual, preparing
from sidecar.engine.arrays.passthrough import prepare_passthrough
from sidecar.engine.arrays.sync import ClientView, prepare_array
from sidecar.engine.fallback import Fallback
from sidecar.engine.preparing import MustWait, Prepared
from sidecar.sessions.clients import Client
from sidecar.sessions.live import LiveSession
from sidecar.sessions.runtime import raise_if_cancelled
from sidecar.sessions.summary_jobs import Job
from sidecar_protocol.compactions import Compaction
from sidecar_protocol.context import CompactParams, PrepareParams, PrepareResult


class Waits(ExitStack):
    """One request's waits for summaries. They are outside the actor, so that later requests go ahead."""

    def __init__(self, client: Client, deadline_ms: int | None = None) -> None:
        super().__init__()
        self.client = client
        self.jobs: list[Job] = []
        self.own_job: Job | None = None
        """The job that a manual compaction started, with its instructions."""
        self._deadline = math.inf if deadline_ms is None else anyio.current_time() + deadline_ms / 1000
        self._report: Callable[[str], None] | None = None

    @property
    def is_late(self) -> bool:
        return anyio.current_time() >= self._deadline

    async def wait_for(self, live: LiveSession, job: Job) -> None:
        self.jobs.append(job)
        self._report = self._report or self.enter_context(self.client.progress("Compacting the conversation"))
        self._live = live
        raise_if_cancelled()
        await job.wait(self._report, self._deadline)

    def __enter__(self) -> Self:
        self.push(self._abandon_if_cancelled)
        return self

    def _abandon_if_cancelled(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is asyncio.CancelledError and self.jobs:
            self._live.actor.later(self._abandon)

    async def _abandon(self) -> None:
        self._live.scheduler.abandon(self.jobs[-1], is_shared=self._live.clients.is_open_elsewhere(self.client))


async def try_prepare(live: LiveSession, params: PrepareParams, waits: Waits) -> PrepareResult | Job:
    client, scheduler = waits.client, live.scheduler
    live.clients.require_lease(client)
    live.clients.last_preparer = client
    options, status = live.options, live.summary_status()
    params = replace(params, expect_tokens=max(params.expect_tokens, scheduler.still_expected))
    if params.idle_ms is None:
        params = replace(params, idle_ms=live.idle_ms)
    try:
        prepared = await _commit_prepare(live, client, params, fallback.for_prepare(options, status))
    except MustWait as need:
        instead = fallback.instead_of_waiting(options, status, len(waits.jobs), is_late=waits.is_late)
        if instead is None:
            return scheduler.demand(need.summary_request)
        if options.on_failure != "degrade":
            scheduler.demand(need.summary_request).is_overdue = True
            raise fallback.refusal(options.on_failure, instead) from None
        prepared = await _commit_prepare(live, client, params, instead)
    live.note_cache_use()
    if prepared.summary_request and status.may_ask:
        scheduler.demand(prepared.summary_request)
    elif status.owed and not prepared.summary_request:
        scheduler.void("no compaction is due any more")
    live.consider_prefire()
    live.recent_requests.add(client, prepared.result.revision, prepared.stats)
    live.announce_crowding(prepared.warning)
    return prepared.result


async def _commit_prepare(live: LiveSession, client: Client, params: PrepareParams, why: Fallback | None) -> Prepared:
    if params.messages is None:
        return await live.commit(preparing.prepare, params, why)
    transcript, past = live.loaded.transcript, live.loaded.past
    if live.options.passthrough:
        return await live.commit(prepare_passthrough, params, why, transcript, past)
    view = live.views.get(client, ClientView())
    prepared, live.views[client] = await live.commit(
        prepare_array, params, why, transcript, view, past, client.client_id
    )
    return prepared


async def try_compact(live: LiveSession, params: CompactParams, waits: Waits) -> Compaction | Job:
    own, outcome = waits.own_job, waits.jobs[-1].outcome if waits.jobs else None
    if outcome and (outcome.status == "cancelled" or (own and outcome.status == "completed")):
        return outcome
    own_failure = outcome if own else None
    why = fallback.for_compact(live.options, live.summary_status(), params.on_failure, own_failure, len(waits.jobs))
    pending_is_ours = bool(own and own.pending and own.pending == live.session.history.pending)
    try:
        record = await live.commit(manual.compact_now, params, why, pending_is_ours)
    except MustWait as need:
        joins = live.scheduler.running is not None
        job = live.scheduler.demand(need.summary_request)
        waits.own_job = None if joins else job
        return job
    if record.status == "completed" and manual.NOT_FOLLOWED in record.reason:
        waits.client.warn(f"Compacted, but {manual.NOT_FOLLOWED}. Pin what must stay.")
    return record
