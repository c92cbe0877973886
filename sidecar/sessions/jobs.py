"""One summary job: the calls that it makes, and how it describes itself. It knows nothing of the session's present."""

from collections.abc import Awaitable, Callable
from typing import Literal

import anyio
from msgspec.structs import replace

from sidecar.compaction.brief import Brief, Written
from sidecar.compaction.cut import through
from sidecar.compaction.notes import fingerprint, is_lasting
from sidecar.compaction.orders import Order, compaction_order
from sidecar.draft import Draft
from sidecar.engine.preparing import Wanted
from sidecar.history.events import Noted
from sidecar.history.state import Note, Session
from sidecar.summarizers.interface import SummaryFailed
from sidecar.tokens.calibration import predicted
from sidecar_protocol.compactions import Compaction, CompactionStatus

Report = Callable[[str], None]
Write = Callable[[Brief], Awaitable[Written]]


class Job:
    """`outcome` is the record of its failure, cancellation or commit. A job that left a `note` has none yet.

    `waiters` are the requests that wait for it, each as its way to report progress.
    """

    def __init__(self, job_id: str, wanted: Wanted) -> None:
        self.id, self.order, self.cause = job_id, wanted.order, replace(wanted.cause, compaction_id=job_id)
        self.status: Literal["prefire", "in_progress"] = "prefire" if self.is_prefire else "in_progress"
        self.scope, self.ended = anyio.CancelScope(), anyio.Event()
        self.note: Note | None = None
        self.outcome: Compaction | None = None
        self.waiters: list[Report] = []
        self.has_missed_a_deadline = False
        self.expected_size = 0  # Of the session, with the tokens that the host has announced.

    @property
    def is_prefire(self) -> bool:
        return self.order.brief.kind == "pass1"

    def record(self, now: Session, status: CompactionStatus | None = None, reason: str | None = None) -> Compaction:
        """The job has changed nothing, so `before` and `after` are both the size of the request `now`."""
        order = self.order
        record = self.cause.record(order.draft, status or self.status, order.brief.kind, order.source_ids)
        is_ahead = order.draft.session.next_item > now.next_item  # A whole array is stored only once it fits.
        size = record.before if is_ahead else predicted(now.calibration, now.tokens)
        return replace(record, reason=reason or record.reason, before=size, after=size)

    def still_describes(self, draft: Draft) -> bool:
        """Whether its note would be valid."""
        covered = self.order.cut.covered
        cut = through(draft, next(filter(is_lasting, reversed(covered))).id)
        ordered = fingerprint(self.order.draft.history, covered)
        return cut is not None and fingerprint(draft.history, cut.covered) == ordered

    async def wait(self, report: Report, deadline: float) -> None:
        report(self.cause.reason)
        self.waiters.append(report)
        try:
            with anyio.CancelScope(deadline=deadline):
                await self.ended.wait()
        finally:
            self.waiters.remove(report)

    async def fetch(self, write: Write, on_step: Report) -> Note:
        """Raises `SummaryFailed`."""
        written = await self._summary(write, on_step)
        return await anyio.to_thread.run_sync(self.order.note, self.id, written, abandon_on_cancel=True)

    async def _summary(self, write: Write, on_step: Report) -> Written:
        try:
            return await write(self.order.brief)
        except SummaryFailed as failure:
            if self.order.brief.kind != "pass2" or not (single := _single_pass_for(self.order)):
                raise
            self.order = single
            on_step(f"pass 2 failed: {failure}")
        return await write(single.brief)


def _single_pass_for(pass_2: Order) -> Order | None:
    without_note = pass_2.draft.trial()
    without_note.emit(Noted(None))
    return compaction_order(without_note, pass_2.cut, pass_2.brief.instructions)
