"""Runs one session's summary jobs in the background. A job ends in a stored note; only a request commits it."""

import logging
import time
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from sidecar.compaction import job as life
from sidecar.compaction.brief import Brief, Written
from sidecar.compaction.job import Signal, State
from sidecar.draft import Draft
from sidecar.engine import preparing
from sidecar.engine.preparing import Wanted
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history.state import Note, Session
from sidecar.sessions.actor import Actor
from sidecar.sessions.jobs import Job
from sidecar.sessions.surroundings import Surroundings
from sidecar.sessions.windows import Windows
from sidecar.summarizers.interface import Summarizer, SummaryFailed
from sidecar.summarizers.writer import write_summary
from sidecar_protocol.compactions import Compaction

_log = logging.getLogger(__name__)


class Owner(Protocol):
    """What a scheduler needs of its session, which stays loaded for as long as there is a job."""

    actor: Actor
    windows: Windows
    surroundings: Surroundings

    @property
    def session(self) -> Session: ...

    async def log(self, event: ev.Event) -> None: ...

    def announce_usage(self) -> None: ...


class Scheduler:
    """Only the actor's commands change it. What it announces as `in_progress` is later announced as ended."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._state = State.IDLE
        self._job: Job | None = None
        self._started = self._failures = 0
        self._rests_until = 0.0

    @property
    def running(self) -> Job | None:
        return self._job if self._state in (State.PREFIRING, State.SUMMARIZING) else None

    @property
    def failure(self) -> Compaction | None:
        """Of the last compaction's own call, until something has come of it."""
        return self._job.outcome if self._job and self._state is State.FAILED else None

    @property
    def setback(self) -> Compaction | None:
        """The failure of an automatic compaction, which is still owed."""
        failure = self.failure
        return failure if failure and failure.trigger != "manual" else None

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    @property
    def may_prefire(self) -> bool:
        return not (self.running or self.setback or self.is_resting)

    @property
    def announced(self) -> str | None:
        """The compaction that windows know as `in_progress`."""
        return self._job.id if self._job and self._job.status == "in_progress" and not self._job.outcome else None

    @property
    def still_expected(self) -> int:
        """Announced tokens that have not come, once the summary for them is written. The host need not say it twice."""
        job = self._job
        return max(job.expected_size - self._owner.session.tokens, 0) if job and job.note and not job.outcome else 0

    def prefire(self, draft: Draft, summarizer: Summarizer) -> None:
        if wanted := preparing.prefire(draft):
            self._start(Signal.PREFIRE, wanted, summarizer)

    def demand(self, wanted: Wanted, summarizer: Summarizer) -> Job:
        """Starts the job, or joins the one that is running."""
        if job := self.running:
            self._advance(Signal.DEMAND)
        else:
            job = self._start(Signal.DEMAND, wanted, summarizer)
        if wanted.expected:
            job.expected_size = wanted.order.draft.session.tokens + wanted.expected
        if job.status == "prefire":
            job.status = "in_progress"
            self._announce(job)
        return job

    def notice(self, draft: Draft) -> None:
        """A stored change can end a job's compaction, take its work over, or make it pointless."""
        for event in draft.events:
            if not (job := self._job):
                return
            match event:
                case ev.Compacted(record) | ev.Attempted(Compaction(status="cancelled") as record):
                    if record.compaction_id == job.id:
                        job.outcome = record
                    if job.outcome or record.status == "completed":
                        self.void("the history was compacted without it")
                case ev.Rewound() | ev.Retracted() | ev.Restarted() | ev.Removed(by_host=True):
                    if job.outcome or not job.still_describes(draft):
                        self.void("the messages that it covers have changed")

    def abandon(self, job: Job, *, is_shared: bool) -> None:
        """A request has stopped waiting. What is due anyway goes on if the session `is_shared` with other windows."""
        is_needed = job.cause.trigger != "manual" and (is_shared or job is not self.running)
        if job is self._job and not (job.outcome or job.waiters or is_needed):
            self.void("the request was cancelled")
            self._owner.announce_usage()

    def close(self) -> None:
        if self._job and self._job.note and self._job.status == "prefire":
            self._job = None  # Nothing is cancelled: its note is stored, and nobody is expecting a commit yet.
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
                self._owner.windows.notify("session/compaction", job.outcome)

    def _start(self, signal: Signal, wanted: Wanted, summarizer: Summarizer) -> Job:
        """Pass 2 carries on the compaction of its note, under the same id."""
        self._advance(signal)
        self._started += 1
        note = wanted.order.draft.history.note if wanted.order.brief.kind == "pass2" else None
        job = Job(note.compaction_id if note else f"r{self._owner.session.revision}.job{self._started}", wanted)
        if self._job and self._job.id != job.id:
            self._let_go("the messages that it covers have changed")
        self._job = job
        self._owner.surroundings.background.start_soon(self._work, job, summarizer)
        self._announce(job)
        return job

    def _announce(self, job: Job) -> None:
        self._owner.windows.notify("session/compaction", job.record(self._owner.session))
        self._owner.announce_usage()

    async def _work(self, job: Job, summarizer: Summarizer) -> None:
        on_step = partial(self._log_step, job)

        async def write(brief: Brief) -> Written:
            count, slots = job.order.draft.rules.count, self._owner.surroundings.summary_calls
            return await write_summary(brief, summarizer, count, on_step, slots, retries=not job.is_prefire)

        with job.scope:
            result: Note | str
            try:
                result = await job.fetch(write, on_step)
            except SummaryFailed as failure:
                result = str(failure)
            except Exception:
                _log.exception("A summary job failed")
                result = "the summarizer failed unexpectedly; see the daemon's log"
            self._owner.actor.tell(partial(self._finish, job, result))

    def _log_step(self, job: Job, reason: str) -> None:
        strategy = job.order.brief.kind

        async def log() -> None:
            if job is self.running:
                record = job.record(self._owner.session, reason=reason)
                await self._owner.log(ev.Attempted(replace(record, strategy=strategy)))

        for report in job.waiters:
            report(reason)
        self._owner.actor.tell(log)

    async def _finish(self, job: Job, result: Note | str) -> None:
        """An actor's command, so that no request sees the job ended and its note not yet stored."""
        if job is not self.running:
            return
        job.ended.set()
        if isinstance(result, str):
            await self._fail(job, result)
            return
        try:
            await self._owner.log(ev.Noted(result))
        except Refusal as refusal:
            await self._fail(job, str(refusal))
        else:
            self._advance(Signal.SUCCESS)
            job.note, self._failures, self._rests_until = result, 0, 0.0
            self._owner.announce_usage()

    async def _fail(self, job: Job, reason: str) -> None:
        self._advance(Signal.FAILURE)
        self._failures += 1
        self._rests_until = time.monotonic() + life.pause_after(self._failures)
        job.outcome = job.record(self._owner.session, "failed", reason)
        try:
            await self._owner.log(ev.Attempted(job.outcome))
        except Refusal:
            self._owner.windows.notify("session/compaction", job.outcome)
            self._owner.announce_usage()
