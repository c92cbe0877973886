"""Plans the summary to fetch from a model, and tests whether the pending summary that comes of it still holds."""

from collections.abc import Iterable, Sequence
from functools import partial
from hashlib import blake2b
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sidecar.compaction import tiers
from sidecar.compaction.cut import Cut, before_tail, through
from sidecar.compaction.levels import levels_of, summary_allowance, task_of
from sidecar.compaction.summary import OwnRequest, SummaryInput, SummaryResult
from sidecar.draft import Draft
from sidecar.history import injected
from sidecar.history.items import Entry
from sidecar.history.state import History, PendingSummary
from sidecar.pruning.images import body_limit
from sidecar_protocol.common import IdRanges
from sidecar_protocol.compactions import Summary

_PASS_1_TAIL = 0.05
_LEAST_ALLOWANCE = 32


def fingerprint(history: History, covered: Iterable[Entry]) -> str:
    """Hashes the covered originals. Pruning leaves it alone; an edit, a drop or a late result changes it."""
    originals = [(entry.id, entry.digest) for entry in covered if is_lasting(entry)]
    earlier = [(summary.id, summary.tokens) for summary in history.summaries]
    return blake2b(repr((originals, earlier, history.dropped)).encode(), digest_size=16).hexdigest()


def is_lasting(entry: Entry) -> bool:
    """Whether an entry is part of what happened, unlike the fillers and reminders that come and go."""
    return entry.id > 0 and (entry.synthetic != injected.REMINDER or entry.kind not in ("user", "system"))


def valid_pending(draft: Draft) -> tuple[PendingSummary, Cut] | None:
    """Returns the pending summary and the cut at its end, if it still describes the history."""
    pending = draft.history.pending
    cut = through(draft, pending.last_entry) if pending else None
    return (
        (pending, cut) if pending and cut and fingerprint(draft.history, cut.covered) == pending.fingerprint else None
    )


class SummaryPlan(Struct, frozen=True):
    """A summary to fetch for one compaction. `children` are the active summaries that it is to replace."""

    draft: Draft
    cut: Cut
    summary_input: SummaryInput
    children: Sequence[Summary]

    @property
    def source_ids(self) -> IdRanges:
        return self.cut.source_ids

    def pending_summary(self, compaction_id: str, result: SummaryResult) -> PendingSummary:
        return PendingSummary(
            compaction_id,
            self.summary_input.kind,
            last_entry=[entry for entry in self.cut.covered if is_lasting(entry)][-1].id,
            fingerprint=fingerprint(self.draft.history, self.cut.covered),
            summary=tiers.summary_of(self.draft, result, self.cut, self.children),
        )


def prefire_plan(draft: Draft) -> SummaryPlan | None:
    """Plans pass 1. None if the history is too short for a summary to be any shorter."""
    tail = int(sum(entry.tokens for entry in draft.history.entries) * _PASS_1_TAIL)
    cut = before_tail(draft, tail, max(draft.options.keep_recent, 1))
    return _plan(draft, cut, "pass1", None) if cut and cut.tokens >= levels_of(draft).least_gain else None


def compaction_plan(draft: Draft, cut: Cut, instructions: str | None = None) -> SummaryPlan | None:
    """Plans pass 2 if there is a valid pending summary, or else the single pass."""
    found = valid_pending(draft)
    if found is None:
        return _plan(draft, cut, "single", instructions)
    pending, pending_cut = found
    plan = _plan(draft, max(cut, pending_cut, key=lambda each: each.index), "pass2", instructions)
    if plan is None:
        return None
    summary_input = replace(
        plan.summary_input,
        covered=(pending.summary,),
        entries=tuple(filter(is_lasting, plan.cut.covered[pending_cut.index :])),
        also_known=(
            *plan.summary_input.also_known,
            *(item.words for entry in pending_cut.covered for item in entry.items),
        ),
        context=(),
        task=task_of(draft.history),
        tail=tuple(filter(is_lasting, draft.history.entries[plan.cut.index :])),
        own_request=None,
    )
    return replace(plan, summary_input=summary_input, children=tiers.children_of(draft, pending.summary))


def _plan(
    draft: Draft, cut: Cut, kind: Literal["pass1", "pass2", "single"], instructions: str | None
) -> SummaryPlan | None:
    session, history = draft.session, draft.history
    entries = tuple(filter(is_lasting, cut.covered))
    if not entries:
        return None
    model = session.profile.model
    seen = (*history.preamble, *history.head, *history.entries[cut.index :])
    tokens = session.tokens - sum(entry.tokens for entry in history.entries[cut.index :])
    children = tiers.to_be_rewritten(draft)
    summary_input = SummaryInput(
        kind,
        session.id,
        session.dialect,
        replace(model, context_window=session.budget + model.max_output_tokens),
        max_tokens=max(summary_allowance(draft, levels_of(draft)), _LEAST_ALLOWANCE),
        max_body_bytes=body_limit(draft),
        entries=entries,
        covered=tiers.as_shown(draft, children),
        context=() if children else tiers.as_shown(draft, history.summaries),
        also_known=(
            *(bytes(raw).decode() for raw in (session.frame.system, session.frame.tools)),
            *(item.words for entry in seen for item in entry.items),
        ),
        instructions=instructions,
        own_request=OwnRequest(partial(draft.render, cut=cut.index), session.frame, draft.as_predicted(tokens)),
    )
    return SummaryPlan(draft, cut, summary_input, children)
