"""Fetches one session's summaries in the background. A job ends in a stored note; only a request commits it."""

import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import anyio
from msgspec.structs import replace

from sidecar.compaction import job as life
from sidecar.compaction.brief import Brief, Written
from sidecar.compaction.job import Signal, State
from sidecar.draft import Draft
from sidecar.engine import preparing
from sidecar.engine.preparing import Fallback, Wanted
from sidecar.errors import Refusal
from sidecar.history.events import Attempted, Compacted, Noted, Rewound
from sidecar.history.state import Note
from sidecar.summarizers.choice import summarizer_for
from sidecar.summarizers.interface import Step, SummaryFailed
from sidecar.summarizers.writer import write_summary
from sidecar_protocol.compactions import Compaction, CompactionStatus

if TYPE_CHECKING:
    from sidecar.daemon.live import LiveSession
    from sidecar.daemon.stored import Stored

_log = logging.getLogger(__name__)


class Job:
    """`outcome` is the record of its failure, cancellation or commit; a job that left a note has none yet."""

    def __init__(self, job_id: str, wanted: Wanted) -> None:
        self.id, self.order, self.cause = job_id, wanted.order, replace(wanted.cause, compaction_id=job_id)
        self.is_prefire = wanted.order.brief.kind == "pass1"
        self.status: Literal["prefire", "in_progress"] = "prefire" if self.is_prefire else "in_progress"
        self.scope, self.ended = anyio.CancelScope(), anyio.Event()
        self.outcome: Compaction | None = None
        self.listeners: list[Callable[[str], None]] = []

    def record(self, status: CompactionStatus | None = None, reason: str | None = None) -> Compaction:
        cause = replace(self.cause, reason=reason or self.cause.reason)
        return cause.record(self.order.draft, status or self.status, self.order.brief.kind, self.order.source_ids)


class Scheduler:
    def __init__(self, live: "LiveSession") -> None:
        self._live = live
        self._state = State.IDLE
        self._job: Job | None = None
        self._started = self._failures = 0
        self._rests_until = 0.0

    @property
    def running(self) -> Job | None:
        return self._job if self._state in (State.PREFIRING, State.SUMMARIZING) else None

    @property
    def failure(self) -> Compaction | None:
        """Of the compaction that is still owed."""
        return self._job.outcome if self._job and self._state is State.FAILED else None

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    @property
    def announced(self) -> str | None:
        """The compaction that windows know as `in_progress`."""
        return self._job.id if self._job and self._job.status == "in_progress" and not self._job.outcome else None

    def without_model(self, stored: "Stored") -> Fallback | None:
        chosen = self._live.settings(stored.session.profile).options.summarizer
        if chosen == "extractive":
            return Fallback("the summarizer is extractive")
        return Fallback("no model is offered") if chosen == "auto" and not self._live.windows.offering_model() else None

    def consider_prefire(self, stored: "Stored") -> None:
        owed = self.failure is not None and self.failure.trigger != "manual"
        if self.running or owed or self.is_resting or self.without_model(stored):
            return
        draft = self._live.draft(stored)
        if preparing.may_prefire(draft) and (wanted := preparing.prefire(draft)):
            self._start(Signal.PREFIRE, wanted, stored)

    def demand(self, wanted: Wanted, stored: "Stored") -> Job:
        """Starts the job, or joins the one that is running."""
        if job := self.running:
            self._advance(Signal.DEMAND)
            return job
        return self._start(Signal.DEMAND, wanted, stored)

    def notice(self, draft: Draft) -> None:
        """A stored change can take a job's work over, or make it pointless."""
        for event in draft.events:
            if isinstance(event, Compacted):
                if self._job and self._job.id == event.record.compaction_id:
                    self._job.outcome = event.record
                self.void("the history was compacted without it")
            elif isinstance(event, Rewound):
                self.void("the session was rewound")

    def void(self, reason: str) -> None:
        job, self._job = self.running, None
        self._advance(Signal.VOID)
        if job:
            job.scope.cancel()
            job.ended.set()
            if job.outcome is None:
                job.outcome = job.record("cancelled", reason)
                self._live.windows.notify("session/compaction", job.outcome)

    def _advance(self, signal: Signal) -> None:
        self._state = life.advance(self._state, signal)

    def _start(self, signal: Signal, wanted: Wanted, stored: "Stored") -> Job:
        self._advance(signal)
        self._started += 1
        self._job = job = Job(f"r{stored.session.revision}.job{self._started}", wanted)
        self._live.windows.notify("session/compaction", job.record())
        self._live.announce_usage()
        self._live.surroundings.background.start_soon(self._work, job)
        return job

    async def _work(self, job: Job) -> None:
        with job.scope:
            result: Note | str
            try:
                result = await self._fetch(job)
            except SummaryFailed as failure:
                result = str(failure)
            except Exception:
                _log.exception("A summary job failed")
                result = "the summarizer failed unexpectedly; see the daemon's log"
            self._live.actor.tell(lambda: self._finish(job, result))

    async def _fetch(self, job: Job) -> Note:
        order, merged = job.order, None
        written = await self._write(job, order.brief)
        if order.merge:
            try:
                merged = await self._write(job, order.merge)
            except SummaryFailed as failure:
                if order.draft.options.on_failure != "degrade":
                    raise
                self._log_step(job, Step(f"the earlier summaries will be merged by extraction: {failure}"))
        return await self._live.surroundings.in_thread(lambda: order.note(job.id, written, merged))

    async def _write(self, job: Job, brief: Brief) -> Written:
        live, draft = self._live, job.order.draft
        chosen = draft.options.summarizer
        name: Literal["client", "openai", "anthropic"] = "client" if chosen in ("auto", "extractive") else chosen
        settings = live.settings(draft.session.profile).summarizers[name]
        summarizer = summarizer_for(name, settings, live.environment or {}, live.windows.complete)
        slots = live.surroundings.summary_calls
        return await write_summary(
            brief,
            summarizer,
            draft.rules.count,
            lambda step: self._log_step(job, step),
            slots,
            retries=not job.is_prefire,
        )

    def _log_step(self, job: Job, step: Step) -> None:
        async def log() -> None:
            if job is self.running and (stored := self._live.stored):
                await self._live.commit(stored, lambda draft: draft.emit(Attempted(job.record(reason=step.reason))))

        for listener in job.listeners:
            listener(step.reason)
        self._live.actor.tell(log)

    async def _finish(self, job: Job, result: Note | str) -> None:
        """An actor's command, so that no request sees the job ended and its note not yet stored."""
        stored = self._live.stored
        if job is not self.running or stored is None:
            return
        if isinstance(result, Note):
            note = result
            try:
                await self._live.commit(stored, lambda draft: draft.emit(Noted(note)))
            except Refusal as refusal:
                result = str(refusal)
        if job is not self.running:
            return  # Cancelled while its note was being stored.
        job.ended.set()
        if isinstance(result, Note):
            self._advance(Signal.SUCCESS)
            self._failures, self._rests_until = 0, 0.0
            self._live.announce_usage()
            return
        self._advance(Signal.FAILURE)
        self._failures += 1
        self._rests_until = time.monotonic() + life.pause_after(self._failures)
        job.outcome = failed = job.record("failed", result)
        try:
            await self._live.commit(stored, lambda draft: draft.emit(Attempted(failed)))
        except Refusal:
            self._live.windows.notify("session/compaction", failed)
