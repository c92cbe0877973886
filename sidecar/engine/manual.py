"""`context/compact`: a compaction that runs however full the window is."""

from msgspec.structs import replace

from sidecar.compaction.compacting import Cause, compact
from sidecar.compaction.cut import before_tail, through
from sidecar.compaction.levels import levels_of, tail_allowance
from sidecar.compaction.plans import compaction_plan, valid_pending
from sidecar.draft import Draft
from sidecar.engine.fallback import Fallback
from sidecar.engine.preparing import MustWait, SummaryRequest
from sidecar.engine.repair import repair
from sidecar.history.events import Attempted, SummaryStored
from sidecar_protocol.compactions import Compaction
from sidecar_protocol.context import CompactParams

NOT_FOLLOWED = "the instructions were not followed, as no model wrote the summary"


def compact_now(draft: Draft, params: CompactParams, fallback: Fallback | None, pending_is_ours: bool) -> Compaction:
    """Compacts, or raises `MustWait`. `pending_is_ours`: the pending summary was written for this very call."""
    cause = Cause("manual", "the host asked for it")
    # The tail is a share of what there is, so that a half-empty window is compacted too.
    tail = min(tail_allowance(draft, levels_of(draft)), int(draft.history.tokens * draft.options.tail_percent / 100))
    cut = before_tail(draft, tail, max(draft.options.keep_recent, 1))
    found = valid_pending(draft)
    if params.instructions and fallback and not (found and pending_is_ours):
        cause = cause.because(NOT_FOLLOWED)
    record = None
    if found and (pending_is_ours or fallback):
        pending, pending_cut = found
        cause = fallback.explaining(cause) if fallback and not (pending_is_ours or fallback.is_chosen) else cause
        cause = replace(cause, compaction_id=pending.compaction_id)
        record = compact(
            draft,
            pending_cut if pending_is_ours or cut is None else max(cut, pending_cut, key=lambda c: c.index),
            cause,
            pending,
        )
        if record is None:
            draft.emit(SummaryStored(None))
    elif cut and fallback:
        cause = fallback.explaining(cause)
        record = compact(draft, cut, cause)
    elif cut:
        _ask_a_model(draft.trial(), cut.covered[-1].id, cause, params.instructions)
    if record is None:
        record = cause.because("there is nothing to gain").record(draft, "cancelled", "none")
        draft.emit(Attempted(record))
    return record


def _ask_a_model(trial: Draft, last_entry: int, cause: Cause, instructions: str | None) -> None:
    """Raises `MustWait` with a plan. It fills open calls first, since the summary call repeats the request."""
    repair(trial)
    if (cut := through(trial, last_entry)) and (plan := compaction_plan(trial, cut, instructions)):
        raise MustWait(SummaryRequest(plan, cause))
