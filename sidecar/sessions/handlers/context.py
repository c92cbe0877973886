"""Preparing and compacting, which may have to wait for a model, and the host's report."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

import anyio
from msgspec.structs import replace

from sidecar.draft import Draft
from sidecar.engine import manual, preparing, reporting
from sidecar.engine.preparing import Fallback, MustWait, Prepared
from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.sessions.client import Client
from sidecar.sessions.jobs import Job
from sidecar.sessions.live import LiveSession
from sidecar.sessions.registry import Registry
from sidecar.sessions.stored import Stored
from sidecar_protocol.compactions import Compaction
from sidecar_protocol.context import CompactParams, PrepareParams, PrepareResult, ReportParams, ReportResult
from sidecar_protocol.errors import Choice
from sidecar_protocol.options import OnFailure

T = TypeVar("T")
Attempt = Callable[[LiveSession, list[Job], Stored], Awaitable[T | Job]]
"""Is given the jobs that it has waited for, and returns its result or the next job to wait for."""

# Pass 1, then pass 2, and once more if a change voids either. A history that keeps changing is extracted.
_MOST_WAITS = 4
_KEPT_CHANGING = "the history kept changing under the summary"
_TOO_LATE = "no summary came before the deadline"
_CHOICES = (Choice("Summarize without a model", "degrade"), Choice("Ask the model again", "ask"))


async def prepare(registry: Registry, client: Client, params: PrepareParams) -> PrepareResult:
    deadline = math.inf if params.deadline_ms is None else anyio.current_time() + params.deadline_ms / 1000

    async def attempt(live: LiveSession, waited: list[Job], stored: Stored) -> PrepareResult | Job:
        live.windows.require_turn(client)
        live.windows.last_preparer = client
        scheduler, profile = live.scheduler, stored.session.profile
        on_failure, setback = live.drafting.settings(profile).options.on_failure, _after(scheduler.setback)
        fallback = live.drafting.without_model(profile) or (setback if on_failure == "degrade" else None)
        try:
            is_due = preparing.is_due(live.draft(stored), params)
            with live.surroundings.traffic.right_of_way() if is_due else nullcontext():
                prepared = await _prepare_once(live, stored, client, params, fallback)
        except MustWait as wait:
            if setback and (waited or scheduler.is_resting):
                raise _stopped(on_failure, setback) from None
            is_late = anyio.current_time() >= deadline
            if len(waited) < _MOST_WAITS and not is_late:
                return live.demand(wait.wanted)
            late = Fallback(
                _TOO_LATE if is_late else _KEPT_CHANGING, scheduler.running.id if scheduler.running else None
            )
            if on_failure != "degrade":
                live.demand(wait.wanted).has_missed_a_deadline = True
                raise _stopped(on_failure, late) from None
            prepared = await _prepare_once(live, stored, client, params, late)
        if prepared.wanted and not (setback and scheduler.is_resting):
            live.demand(prepared.wanted)
        elif setback and not prepared.wanted:
            scheduler.void("no compaction is due any more")
        live.consider_prefire(stored)
        live.handed_out.add(client, prepared.result.revision, prepared.handed)
        live.announce_crowding(prepared.warning)
        if fallback:
            live.upkeep.after_request_without_model(stored, live.draft(stored))
        return prepared.result

    return await _with_waits(registry, client, params.session_id, attempt, deadline)


async def _prepare_once(
    live: LiveSession, stored: Stored, client: Client, params: PrepareParams, fallback: Fallback | None
) -> Prepared:
    if (expected := live.scheduler.still_expected) > params.expect_tokens:
        params = replace(params, expect_tokens=expected)
    if params.messages is None:
        decide = partial(preparing.prepare, params=params, fallback=fallback)
        return await live.commit(stored, decide, is_quick=partial(preparing.is_routine, params=params))
    before = stored.session.history.segments
    prepared, seen = await live.commit(
        stored, lambda draft: live.arrays.prepare(stored, client, draft, params, fallback)
    )
    live.arrays.remember(client, seen)
    if ranges.without(before, stored.session.history.segments):
        await stored.refresh_segments()  # An edit has undone a compaction.
    return prepared


async def compact(registry: Registry, client: Client, params: CompactParams) -> Compaction:
    ours: Job | None = None

    async def attempt(live: LiveSession, waited: list[Job], stored: Stored) -> Compaction | Job:
        nonlocal ours
        outcome = waited[-1].outcome if waited else None
        if outcome and (outcome.status == "cancelled" or (ours and outcome.status == "completed")):
            return outcome
        profile = stored.session.profile
        on_failure = params.on_failure or live.drafting.settings(profile).options.on_failure
        failure = _after(outcome) if ours else None
        if failure and on_failure != "degrade":
            raise _stopped(on_failure, failure)
        fallback = failure or (_chosen_fallback(live) if params.on_failure == "degrade" else None)
        fallback = fallback or live.drafting.without_model(profile)
        fallback = fallback or (Fallback(_KEPT_CHANGING) if len(waited) >= _MOST_WAITS else None)
        is_ours = bool(ours and ours.note and ours.note == stored.session.history.note)
        try:
            return await live.commit(
                stored, lambda draft: manual.compact_now(draft, params, fallback, note_is_ours=is_ours)
            )
        except MustWait as wait:
            joins = live.scheduler.running is not None
            job = live.demand(wait.wanted)
            ours = None if joins else job
            return job

    return await _with_waits(registry, client, params.session_id, attempt, math.inf)


def _chosen_fallback(live: LiveSession) -> Fallback | None:
    """An explicit `degrade` after a failure or a missed deadline is the user's decision not to wait for the model."""
    job = live.scheduler.running
    return Fallback(_TOO_LATE, job.id) if job and job.has_missed_a_deadline else _after(live.scheduler.failure)


async def _with_waits(registry: Registry, client: Client, session_id: str, attempt: Attempt[T], deadline: float) -> T:
    """Waits outside the actor, so that later requests go ahead."""
    live, waited = registry[session_id], list[Job]()
    outcome = await live.run(client, partial(attempt, live, waited))
    if not isinstance(outcome, Job):
        return outcome
    try:
        with client.progress("Compacting the conversation") as report:
            while isinstance(outcome, Job):
                waited.append(outcome)
                _obey_cancellation()
                await outcome.wait(report, deadline)
                live = registry[session_id]  # It may have been closed and forgotten meanwhile.
                outcome = await live.run(client, partial(attempt, live, waited))
    except asyncio.CancelledError:
        live.actor.tell(partial(_abandon, live, client, waited[-1]))
        raise
    return outcome


def _obey_cancellation() -> None:
    """One that came during an attempt has had to wait for its end."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def _abandon(live: LiveSession, client: Client, job: Job) -> None:
    live.scheduler.abandon(job, is_shared=live.windows.is_open_elsewhere(client))


def _after(failure: Compaction | None) -> Fallback | None:
    return Fallback(f"the model's summary failed: {failure.reason}") if failure else None


def _stopped(on_failure: OnFailure, setback: Fallback) -> Refusal:
    message = f"The conversation was not compacted, because {setback.reason}. Nothing is lost."
    if on_failure == "ask":
        return Refusal("needsUserDecision", f"{message} Choose how to go on.", choices=_CHOICES)
    return Refusal("compactionFailed", f"{message} Try again, or call context/compact with onFailure: degrade.")


async def report(registry: Registry, client: Client, params: ReportParams) -> ReportResult:
    if (params.usage is None) == (params.error is None):
        raise Refusal("invalidParams", "Give exactly one of usage and error.")
    live = registry[params.session_id]

    def decide(draft: Draft) -> ReportResult:
        handed = live.handed_out.find(client, params.revision, draft)
        if params.error:
            return reporting.report_error(draft, params.error, handed)
        return reporting.report_usage(draft, params.usage or {}, handed)

    result = await live.change(client, decide, in_turn=True)
    if result.warning:
        live.announce_usage(warning=result.warning)
    return result
