"""One summary, from the first call to the checked text, with its retries and its deadline."""

from collections.abc import Callable
from typing import TypeVar

import anyio
from msgspec.structs import replace

from sidecar.compaction import answer, provenance
from sidecar.compaction.answer import Rejection
from sidecar.compaction.factcheck import Checked, check_facts
from sidecar.compaction.prompt import blocks_of
from sidecar.compaction.summary import SummaryInput, SummaryResult
from sidecar.dialects.usage import reported_in
from sidecar.summarizers.calls import Ask, Rendering, Retry, Target, repeat_of_own, target_of
from sidecar.summarizers.interface import CallFailed, Summarizer, SummaryFailed, SummaryTimedOut
from sidecar.tokens.counter import Counter
from sidecar_protocol.common import Reported
from sidecar_protocol.context import CompleteParams, CompleteResult

Slots = anyio.CapacityLimiter | anyio.Semaphore
T = TypeVar("T")

_MOST_REJECTIONS = 3
_MOST_ERRORS = 3
_MOST_SHRINKS = 4
FIRST_WAIT_S = 0.5


async def write_summary(
    summary_input: SummaryInput,
    summarizer: Summarizer,
    count: Counter,
    on_step: Callable[[str], None],
    slots: Slots,
    *,
    retries: bool = True,
    on_usage: Callable[[Reported], None] = lambda _: None,
) -> SummaryResult:
    """Fetches a checked summary, or raises `SummaryFailed`. `retries` covers errors; rejections always retry."""
    timeout_s = summarizer.settings.timeout_s
    with anyio.move_on_after(timeout_s):
        checked = await _Job(summary_input, summarizer, count, on_step, slots, retries, on_usage).write()
        return await _in_thread(provenance.with_provenance, checked, summary_input, summarizer.name)
    raise SummaryTimedOut(f"timed out: the {summarizer.name} summarizer gave no summary within {timeout_s:g} s")


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    """Runs pure work in a thread, which a cancelled job need not wait for."""
    return await anyio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)


class _Job:
    def __init__(
        self,
        summary_input: SummaryInput,
        summarizer: Summarizer,
        count: Counter,
        on_step: Callable[[str], None],
        slots: Slots,
        retries: bool,
        on_usage: Callable[[Reported], None],
    ) -> None:
        self._input = summary_input
        self._summarizer = summarizer
        self._count = count
        self._on_step, self._on_usage = on_step, on_usage
        self._slots = slots
        self._errors_left = _MOST_ERRORS if retries else 1
        self._wait_s = FIRST_WAIT_S
        self._reasons_unseen = False

    async def write(self) -> Checked:
        target = target_of(self._summarizer, self._input)
        own = self._input.own_request
        if own and (ask := await _in_thread(repeat_of_own, self._input, target, self._count)):
            try:
                return await self._accepted(ask)
            except CallFailed as failure:
                self._on_step(f"{failure}; sending rendered text instead")
                if failure.remedy == "shrink":
                    target = _shrunk(target, failure, own.tokens)
        return await self._fold(target)

    async def _fold(self, target: Target) -> Checked:
        """Summarizes piece by piece, each with the summary so far. After an overflow the rest is cut anew."""
        blocks = await _in_thread(blocks_of, self._input)
        so_far: Checked | None = None
        shrinks = 0
        while True:
            rendering = await _in_thread(Rendering, self._input, target, self._count)
            for piece in await _in_thread(rendering.split, blocks, so_far is not None):
                try:
                    so_far = await self._accepted(await _in_thread(rendering.ask_for, piece, so_far and so_far.text))
                except CallFailed as failure:
                    shrinks += 1
                    if failure.remedy == "simplify" or shrinks > _MOST_SHRINKS:
                        raise SummaryFailed(str(failure)) from None
                    self._on_step(f"{failure}; retrying in smaller pieces")
                    target = _shrunk(target, failure, rendering.size_with(piece))
                    break
                blocks = blocks[len(piece.texts) :]
                if not blocks:
                    return so_far

    async def _accepted(self, ask: Ask) -> Checked:
        retry = Retry(reasons_unseen=self._reasons_unseen)
        rejections = 0
        while True:
            call = await _in_thread(ask, retry) if rejections else ask(retry)
            result = await self._answered(call)
            if usage := reported_in(result.usage or {}):
                self._on_usage(replace(usage, model=call.model))
            verdict = await _in_thread(self._judge, result)
            if isinstance(verdict, Checked):
                for _ in verdict.struck:
                    self._on_step("the fact check struck a sentence with a name that is in no source")
                return verdict
            rejections += 1
            if rejections == _MOST_REJECTIONS:
                self._on_step(f"rejected: {verdict.reason}")
                raise SummaryFailed(f"{rejections} answers were rejected; at the last, {verdict.reason}")
            self._on_step(f"rejected: {verdict.reason}; retrying")
            # An answer cut off well short of the cap has spent the rest on reasoning.
            if verdict is answer.CUT_OFF and len(answer.without_thoughts(result.text)) < 2 * call.max_output_tokens:
                self._reasons_unseen = True
            called = verdict in (answer.TOOL_CALL, answer.NOT_FINISHED)
            retry = Retry(verdict.advice, retry.forbid_tools or called, self._reasons_unseen)

    def _judge(self, result: CompleteResult) -> Checked | Rejection:
        prose = answer.prose_of(result, self._input, self._count)
        if isinstance(prose, Rejection):
            return prose
        checked = check_facts(prose, self._input)
        return checked.rejection or checked

    async def _answered(self, call: CompleteParams) -> CompleteResult:
        """Makes a call, and waits out the errors that pass without holding a slot."""
        while True:
            try:
                async with self._slots:
                    return await self._summarizer.complete(call)
            except CallFailed as failure:
                if failure.remedy != "wait":
                    raise
                await self._back_off(failure)

    async def _back_off(self, failure: CallFailed) -> None:
        self._errors_left -= 1
        wait_s = max(self._wait_s, failure.wait_s)
        if not self._errors_left:
            raise SummaryFailed(str(failure)) from None
        if anyio.current_time() + wait_s >= anyio.current_effective_deadline():
            raise SummaryFailed(f"{failure}; a retry in {wait_s:g} s would miss the deadline") from None
        self._on_step(f"{failure}; retrying in {wait_s:g} s")
        self._wait_s *= 2
        await anyio.sleep(wait_s)


def _shrunk(target: Target, failure: CallFailed, sent: int) -> Target:
    """Lowers the window to the one that the error names, if that is news, or else to half of what was sent."""
    named = failure.window or target.window
    return replace(target, window=named if named < target.window else min(target.window, sent) // 2)
