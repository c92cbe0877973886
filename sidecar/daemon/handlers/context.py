"""Preparing and compacting, which may have to wait for a model, and the host's report."""

import math

import anyio

from sidecar.daemon.live import LiveSession
from sidecar.daemon.registry import Registry
from sidecar.daemon.scheduler import Job
from sidecar.daemon.stored import Stored
from sidecar.daemon.transport.interface import Peer
from sidecar.draft import Draft
from sidecar.engine import manual, preparing, reporting
from sidecar.engine.preparing import Fallback, MustWait, Prepared
from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar_protocol.compactions import Compaction
from sidecar_protocol.context import CompactParams, PrepareParams, PrepareResult, ReportParams, ReportResult
from sidecar_protocol.errors import Choice
from sidecar_protocol.options import OnFailure

# Pass 1, then pass 2, and once more if a change voids either. A history that keeps changing is extracted.
_MOST_WAITS = 4
_CHOICES = (Choice("Summarize without a model", "degrade"), Choice("Ask the model again", "ask"))


async def prepare(registry: Registry, peer: Peer, params: PrepareParams) -> PrepareResult:
    live, waits = registry[params.session_id], 0
    deadline = math.inf if params.deadline_ms is None else anyio.current_time() + params.deadline_ms / 1000

    async def attempt(stored: Stored) -> PrepareResult | Job:
        live.windows.require_turn(peer)
        live.windows.last_preparer = peer
        scheduler, on_failure = live.scheduler, live.settings(stored.session.profile).options.on_failure
        failure = scheduler.failure
        setback = _after(failure) if failure and failure.trigger != "manual" else None
        fallback = scheduler.without_model(stored) or (setback if on_failure == "degrade" else None)
        try:
            prepared = await _prepare_once(live, stored, peer, params, fallback)
        except MustWait as wait:
            if setback and (waits or scheduler.is_resting):
                raise _stopped(on_failure, setback) from None
            if waits < _MOST_WAITS and anyio.current_time() < deadline:
                return scheduler.demand(wait.wanted, stored)
            late = Fallback("no summary came before the deadline", scheduler.running.id if scheduler.running else None)
            if on_failure != "degrade":
                scheduler.demand(wait.wanted, stored)
                raise _stopped(on_failure, late) from None
            prepared = await _prepare_once(live, stored, peer, params, late)
        if prepared.wanted and not (setback and scheduler.is_resting):
            scheduler.demand(prepared.wanted, stored)
        scheduler.consider_prefire(stored)
        live.handed_out.add(peer, prepared.result.revision, prepared.handed)
        live.announce_crowding(prepared.warning)
        return prepared.result

    while isinstance(outcome := await live.run(peer, attempt), Job):
        await _wait(live, peer, outcome, deadline)
        live, waits = registry[params.session_id], waits + 1
    return outcome


async def _prepare_once(
    live: LiveSession, stored: Stored, peer: Peer, params: PrepareParams, fallback: Fallback | None
) -> Prepared:
    if params.messages is None:
        return await live.commit(stored, lambda draft: preparing.prepare(draft, params, fallback))
    before = stored.session.history.segments
    prepared, seen = await live.commit(stored, lambda draft: live.arrays.prepare(stored, peer, draft, params, fallback))
    live.arrays.remember(peer, seen)
    if ranges.without(before, stored.session.history.segments):
        await live.refresh_segments(stored)  # An edit has undone a compaction.
    return prepared


async def compact(registry: Registry, peer: Peer, params: CompactParams) -> Compaction:
    live, waits = registry[params.session_id], 0
    ours: Job | None = None

    async def attempt(stored: Stored) -> Compaction | Job:
        nonlocal ours
        scheduler, note = live.scheduler, stored.session.history.note
        if ours and ours.outcome and ours.outcome.status != "failed":
            return ours.outcome
        on_failure = params.on_failure or live.settings(stored.session.profile).options.on_failure
        # An explicit `degrade` after a failure is the user's decision, and does not ask the model again.
        failure = ours.outcome if ours else scheduler.failure if params.on_failure == "degrade" else None
        if failure and on_failure != "degrade":
            raise _stopped(on_failure, _after(failure))
        fallback = _after(failure) if failure else scheduler.without_model(stored)
        if waits >= _MOST_WAITS:
            fallback = fallback or Fallback("the history kept changing under the summary")
        is_ours = bool(ours and note and note.compaction_id == ours.id)
        try:
            return await live.commit(
                stored, lambda draft: manual.compact_now(draft, params, fallback, note_is_ours=is_ours)
            )
        except MustWait as wait:
            joins = scheduler.running is not None
            job = scheduler.demand(wait.wanted, stored)
            ours = None if joins else job
            return job

    while isinstance(outcome := await live.run(peer, attempt), Job):
        await _wait(live, peer, outcome, math.inf)
        if outcome.outcome and outcome.outcome.status == "cancelled":
            return outcome.outcome
        live, waits = registry[params.session_id], waits + 1
    return outcome


async def _wait(live: LiveSession, peer: Peer, job: Job, deadline: float) -> None:
    """Outside the actor, so that later requests go ahead. The last waiter to be cancelled takes the job along."""
    with peer.progress("Compacting the conversation") as report:
        report(job.cause.reason)
        job.listeners.append(report)
        try:
            with anyio.CancelScope(deadline=deadline):
                await job.ended.wait()
        except anyio.get_cancelled_exc_class():
            if job is live.scheduler.running and len(job.listeners) == 1:
                live.scheduler.void("the request was cancelled")
                live.announce_usage()
            raise
        finally:
            job.listeners.remove(report)


def _after(failure: Compaction) -> Fallback:
    return Fallback(f"the model's summary failed: {failure.reason}")


def _stopped(on_failure: OnFailure, setback: Fallback) -> Refusal:
    message = f"The conversation was not compacted, because {setback.reason}. Nothing is lost."
    if on_failure == "ask":
        return Refusal("needsUserDecision", f"{message} Choose how to go on.", choices=_CHOICES)
    return Refusal("compactionFailed", f"{message} Try again, or call context/compact with onFailure: degrade.")


async def report(registry: Registry, peer: Peer, params: ReportParams) -> ReportResult:
    if (params.usage is None) == (params.error is None):
        raise Refusal("invalidParams", "Give exactly one of usage and error.")
    live = registry[params.session_id]

    def decide(draft: Draft) -> ReportResult:
        handed = live.handed_out.find(peer, params.revision, draft)
        if params.error:
            return reporting.report_error(draft, params.error, handed)
        return reporting.report_usage(draft, params.usage or {}, handed)

    result = await live.change(peer, decide, in_turn=True)
    if result.warning:
        live.announce_usage(warning=result.warning)
    return result
