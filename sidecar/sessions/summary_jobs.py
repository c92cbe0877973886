"""Runs one session's summary jobs in the background. A job ends in a pending summary; only a request commits it."""

import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Literal, Protocol

import anyio
from msgspec.structs import replace

from sidecar.compaction import job as life
from sidecar.compaction.cut import through
from sidecar.compaction.job import Signal, State
from sidecar.compaction.plans import SummaryPlan, compaction_plan, fingerprint, is_lasting
from sidecar.compaction.summary import SummaryInput, SummaryResult
from sidecar.draft import Draft
from sidecar.engine.fallback import SummaryStatus
from sidecar.engine.preparing import SummaryRequest
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history.state import PendingSummary, Session
from sidecar.sessions.clients import Clients
from sidecar.sessions.runtime import Actor, Runtime
from sidecar.summarizers.health import Health
from sidecar.summarizers.interface import Summarizer, SummaryFailed, SummaryTimedOut
from sidecar.summarizers.writer import write_summary
from sidecar.tokens.calibration import predicted
from sidecar_protocol.common import Reported
from sidecar_protocol.compactions import Compaction, CompactionStatus
from sidecar_protocol.options import Options

_SLOW_SHARE = 0.25  # Of its timeout. A job that is given up on sooner says more about the host's deadline.
_log = logging.getLogger(__name__)


Report = Callable[[str], None]
Write = Callable[[SummaryInput], Awaitable[SummaryResult]]


class Job:
    """One summary being fetched. `outcome` is the record of its failure, cancellation or commit.

    A job that left a `pending` summary has none yet. `waiters` report progress for the requests that wait for it.
    """

    def __init__(self, job_id: str, summary_request: SummaryRequest, summarizer: Summarizer) -> None:
        self.summarizer, self.started_at = summarizer, time.monotonic()
        self.id, self.plan, self.cause = (
            job_id,
            summary_request.plan,
            replace(summary_request.cause, compaction_id=job_id),
        )
        self.status: Literal["prefire", "in_progress"] = "prefire" if self.is_prefire else "in_progress"
        self.scope, self.ended = anyio.CancelScope(), anyio.Event()
        self.pending: PendingSummary | None = None
        self.outcome: Compaction | None = None
        self.waiters: list[Report] = []
        self.bills: list[ev.Billed] = []
        self.is_overdue = False
        self.expected_size = 0  # Of the session, with the tokens that the host has announced.

    @property
    def is_prefire(self) -> bool:
        return self.plan.summary_input.kind == "pass1"

    def record(self, now: Session, status: CompactionStatus | None = None, reason: str | None = None) -> Compaction:
        """Describes the job. It has changed nothing, so `before` and `after` are both the request's size `now`."""
        plan = self.plan
        record = self.cause.record(plan.draft, status or self.status, plan.summary_input.kind, plan.source_ids)
        is_ahead = plan.draft.session.next_item > now.next_item  # A whole array is stored only once it fits.
        size = record.before if is_ahead else predicted(now.calibration, now.tokens)
        return replace(record, reason=reason or record.reason, before=size, after=size)

    def still_describes(self, draft: Draft) -> bool:
        """Whether its summary would be valid."""
        covered = self.plan.cut.covered
        cut = through(draft, next(filter(is_lasting, reversed(covered))).id)
        planned = fingerprint(self.plan.draft.history, covered)
        return cut is not None and fingerprint(draft.history, cut.covered) == planned

    def bill(self, usage: Reported) -> None:
        self.bills.append(ev.Billed(usage, summary=True))

    async def wait(self, report: Report, deadline: float) -> None:
        report(self.cause.reason)
        self.waiters.append(report)
        try:
            with anyio.CancelScope(deadline=deadline):
                await self.ended.wait()
        finally:
            self.waiters.remove(report)

    async def fetch(self, write: Write, on_step: Report) -> PendingSummary:
        """Has the summary written, and returns it as pending. Raises `SummaryFailed`."""
        result = await self._summary(write, on_step)
        return await anyio.to_thread.run_sync(self.plan.pending_summary, self.id, result, abandon_on_cancel=True)

    async def _summary(self, write: Write, on_step: Report) -> SummaryResult:
        try:
            return await write(self.plan.summary_input)
        except SummaryFailed as failure:
            if self.plan.summary_input.kind != "pass2" or not (single := _single_pass_for(self.plan)):
                raise
            self.plan = single
            on_step(f"pass 2 failed: {failure}")
        return await write(single.summary_input)


def _single_pass_for(pass_2: SummaryPlan) -> SummaryPlan | None:
    without_pending = pass_2.draft.trial()
    without_pending.emit(ev.SummaryStored(None))
    return compaction_plan(without_pending, pass_2.cut, pass_2.summary_input.instructions)


class Owner(Protocol):
    """What a scheduler needs of its session, which stays loaded for as long as there is a job."""

    actor: Actor
    clients: Clients
    runtime: Runtime

    @property
    def session(self) -> Session: ...

    @property
    def options(self) -> Options: ...

    async def log(self, *events: ev.Event) -> None: ...

    def summarizer(self) -> Summarizer: ...

    def announce_usage(self) -> None: ...

    def note_cache_use(self) -> None: ...


class Scheduler:
    """Runs one job at a time, within turns of the actor. What it announces as `in_progress`, it later ends."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._state = State.IDLE
        self._job: Job | None = None
        self._started = 0
        self._pauses_until = 0.0
        self._health = Health()
        self._health_of: object = None

    @property
    def running(self) -> Job | None:
        return self._job if self._state in (State.PREFIRING, State.SUMMARIZING) else None

    def status(self, *, has_model: bool) -> SummaryStatus:
        if has_model and (identity := self._identity()) != self._health_of:  # Another summarizer starts afresh.
            self._health, self._health_of, self._pauses_until = Health(), identity, 0.0
        failure = self._job.outcome if self._job and self._state is State.FAILED else None
        job, now = self.running, time.monotonic()
        outage = self._health.outage(now) if has_model else None
        return SummaryStatus(
            has_model,
            failure,
            is_resting=now < self._pauses_until,
            running=job.id if job else None,
            is_overdue=bool(job and job.is_overdue),
            outage=outage,
            hangs=bool(outage) and self._health.hangs,
        )

    def _identity(self) -> object:
        """What the record of failures is about: a change of any of this may be the cure."""
        summarizer = self._owner.summarizer()
        key = self._owner.clients.environment.get(summarizer.settings.api_key_env or "")
        return summarizer.settings, self._owner.session.profile.model.name, hash(key), self._destination(summarizer)

    def _destination(self, summarizer: Summarizer) -> Hashable:
        if summarizer.name != "client":
            return summarizer.settings.base_url
        return next(map(id, self._owner.clients.offering_model(self._owner.options.passthrough)), None)

    @property
    def announced(self) -> str | None:
        """The compaction that clients know as `in_progress`."""
        return self._job.id if self._job and self._job.status == "in_progress" and not self._job.outcome else None

    @property
    def still_expected(self) -> int:
        """Announced tokens that have not come, once the summary for them is written. The host need not say it twice."""
        job = self._job
        return max(job.expected_size - self._owner.session.tokens, 0) if job and job.pending and not job.outcome else 0

    def prefire(self, summary_request: SummaryRequest) -> None:
        self._start(Signal.PREFIRE, summary_request)

    def demand(self, summary_request: SummaryRequest) -> Job:
        """Starts the job, or joins the one that is running."""
        if job := self.running:
            self._advance(Signal.DEMAND)
        else:
            job = self._start(Signal.DEMAND, summary_request)
        if summary_request.expected:
            job.expected_size = summary_request.plan.draft.session.tokens + summary_request.expected
        if job.status == "prefire":
            job.status = "in_progress"
            self._announce(job)
        return job

    def notice(self, draft: Draft) -> None:
        """Ends the job if a stored change has completed its compaction, taken it over, or made it pointless."""
        for event in draft.events:
            if not (job := self._job):
                return
            match event:
                case ev.Compacted(record) | ev.Attempted(Compaction(status="cancelled") as record):
                    if record.compaction_id == job.id:
                        job.outcome = record
                        self._note_if_slow(job)
                    if job.outcome or record.status == "completed":
                        self.void("the history was compacted without it")
                case ev.Rewound() | ev.Undone() | ev.Retracted() | ev.Reduced(ev.RESTART) | ev.Removed(by_host=True):
                    if job.outcome or not job.still_describes(draft):
                        self.void("the messages that it covers have changed")

    def abandon(self, job: Job, *, is_shared: bool) -> None:
        """Cancels a job that nobody waits for any more, unless it is due anyway and the session `is_shared`."""
        is_needed = job.cause.trigger != "manual" and (is_shared or job is not self.running)
        if job is self._job and not (job.outcome or job.waiters or is_needed):
            self.void("the request was cancelled")
            self._owner.announce_usage()

    def close(self) -> None:
        if self._job and self._job.pending and self._job.status == "prefire":
            self._job = None  # Nothing is cancelled: its summary is stored, and nobody is expecting a commit yet.
        self.void("the session was closed")

    def void(self, reason: str) -> None:
        self._advance(Signal.VOID)
        self._let_go(reason)

    def _advance(self, signal: Signal) -> None:
        self._state = life.advance(self._state, signal)

    def _let_go(self, reason: str) -> None:
        job, self._job = self._job, None
        if job:
            job.scope.cancel()
            job.ended.set()
            if job.outcome is None:
                job.outcome = job.record(self._owner.session, "cancelled", reason)
                self._owner.clients.notify("session/compaction", job.outcome)

    def _start(self, signal: Signal, summary_request: SummaryRequest) -> Job:
        """Starts a job. Pass 2 carries on the compaction of pass 1, under the same id."""
        self._advance(signal)
        self._started += 1
        pending = (
            summary_request.plan.draft.history.pending if summary_request.plan.summary_input.kind == "pass2" else None
        )
        job_id = pending.compaction_id if pending else f"r{self._owner.session.revision}.job{self._started}"
        job = Job(job_id, summary_request, self._owner.summarizer())
        if self._job and self._job.id != job.id:
            self._let_go("the messages that it covers have changed")
        self._job = job
        # A summarizer that has been rested takes no other session's slot until it has answered again.
        slots = self._owner.runtime.summary_slots(
            self if self._health.has_rested else self._destination(job.summarizer)
        )
        self._owner.runtime.background.start_soon(self._work, job, slots)
        self._announce(job)
        return job

    def _announce(self, job: Job) -> None:
        self._owner.clients.notify("session/compaction", job.record(self._owner.session))
        self._owner.announce_usage()

    async def _work(self, job: Job, slots: anyio.CapacityLimiter) -> None:
        on_step = partial(self._log_step, job)

        async def write(summary_input: SummaryInput) -> SummaryResult:
            count, summarizer = job.plan.draft.rules.count, job.summarizer
            return await write_summary(
                summary_input, summarizer, count, on_step, slots, retries=not job.is_prefire, on_usage=job.bill
            )

        with job.scope:
            result: PendingSummary | SummaryFailed
            try:
                result = await job.fetch(write, on_step)
            except SummaryFailed as failure:
                result = failure
            except Exception:
                _log.exception("A summary job failed")
                result = SummaryFailed("the summarizer failed unexpectedly; see the daemon's log")
            self._owner.actor.later(self._finish, job, result)

    def _log_step(self, job: Job, reason: str) -> None:
        strategy = job.plan.summary_input.kind

        async def log() -> None:
            if job is self.running:
                record = job.record(self._owner.session, reason=reason)
                await self._owner.log(ev.Attempted(replace(record, strategy=strategy)))

        for report in job.waiters:
            report(reason)
        self._owner.actor.later(log)

    async def _finish(self, job: Job, result: PendingSummary | SummaryFailed) -> None:
        """Stores a job's outcome within one turn, so that no request sees the job ended without its summary."""
        if job is not self.running:
            return
        job.ended.set()
        self._owner.note_cache_use()
        if isinstance(result, SummaryFailed):
            self._note_failure(job, str(result), timed_out=isinstance(result, SummaryTimedOut))
            await self._fail(job, str(result))
            return
        try:
            await self._owner.log(*job.bills, ev.SummaryStored(result))
        except Refusal as refusal:
            await self._fail(job, str(refusal))
        else:
            self._advance(Signal.SUCCESS)
            job.pending, self._health, self._pauses_until = result, Health(), 0.0
            self._owner.announce_usage()

    def _note_if_slow(self, job: Job) -> None:
        """Counts a job that a request has waited long for, and then gone on without, as a failure."""
        took_s = time.monotonic() - job.started_at
        if job is self.running and took_s >= job.summarizer.settings.timeout_s * _SLOW_SHARE:
            self._note_failure(job, f"the {job.summarizer.name} summarizer gave no summary within {took_s:.0f} s")

    def _note_failure(self, job: Job, cause: str, *, timed_out: bool = False) -> None:
        now, was_warned = time.monotonic(), self._health.has_rested
        self._health.note_failure(cause, now, now - job.started_at, timed_out=timed_out)
        if self._health.has_rested and not was_warned:
            self._owner.clients.warn(
                f"The summarizer is failing ({cause}). For a while no request waits for it. Nothing is lost."
            )

    async def _fail(self, job: Job, reason: str) -> None:
        self._advance(Signal.FAILURE)
        self._pauses_until = time.monotonic() + life.pause_after(max(self._health.failures, 1))
        job.outcome = job.record(self._owner.session, "failed", reason)
        try:
            await self._owner.log(*job.bills, ev.Attempted(job.outcome))
        except Refusal:
            self._owner.clients.notify("session/compaction", job.outcome)
            self._owner.announce_usage()
