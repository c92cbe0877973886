"""Replaces all before a cut with a summary, pending or extracted. Every trigger ends here."""

from msgspec import Struct
from msgspec.structs import replace

from sidecar.compaction import carrying, extractive, tiers
from sidecar.compaction.cut import Cut
from sidecar.compaction.head import shown_pins, write_head
from sidecar.compaction.ledger import gather, gather_names
from sidecar.compaction.levels import levels_of, tail_allowance
from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import ranges
from sidecar.history.events import Compacted, Rewritten, Segment
from sidecar.history.state import PendingSummary
from sidecar.pruning import stable
from sidecar.pruning.repeats import drop_stale, point_to_lost_reads
from sidecar_protocol.common import IdRanges
from sidecar_protocol.compactions import Compaction, CompactionStatus, Summary, Trigger

_MOST_KEPT = 0.8  # Of the tokens that leave, at most this much comes back as summary and ledger.


class Cause(Struct, frozen=True):
    """Why a compaction runs. `compaction_id` is that of the job that came before it, if one did."""

    trigger: Trigger
    reason: str
    compaction_id: str | None = None
    fallback: str | None = None

    def because(self, also: str) -> "Cause":
        return replace(self, reason=f"{self.reason}; {also}")

    def record(self, draft: Draft, status: CompactionStatus, strategy: str, source_ids: IdRanges = ()) -> Compaction:
        """Makes a compaction's record as of now, so that `before` and `after` are the same."""
        compaction_id = self.compaction_id or f"r{draft.session.revision}.{len(draft.events)}"
        size = draft.predicted
        record = Compaction(
            draft.session.id, compaction_id, status, self.trigger, strategy, self.reason, size, size, source_ids
        )
        return replace(record, fallback=self.fallback)


def compact(
    draft: Draft, cut: Cut, cause: Cause, pending: PendingSummary | None = None, *, within: int | None = None
) -> Compaction | None:
    """Compacts up to the cut. None, and no change, if the request would not shrink, or not to `within`."""
    summary = _summary(draft, cut, pending)
    if pending and summary.tokens >= cut.tokens + sum(child.tokens for child in tiers.children_of(draft, summary)):
        return None
    segment = None
    if draft.options.compaction_mode == "segments":
        segment = Segment(draft.session.next_segment, draft.options.compaction_detail)
    record = replace(
        (replace(cause, compaction_id=pending.compaction_id) if pending else cause).record(
            draft, "completed", pending.strategy if pending else extractive.NAME, cut.source_ids
        ),
        summary=summary,
        segment=segment.number if segment else None,
        revision=draft.session.revision,
    )
    event = Compacted(record, cut.index, cut.held, cut.hoisted, segment)
    ledger = gather(draft, cut.leaving)
    outdated = carrying.outdated(draft, cut)
    blocks = carrying.blocks_to_carry(draft, cut.leaving, outdated)
    freed = cut.tokens - sum(draft.rules.count(block.text) for block in blocks if block.entry.id not in cut.held)
    most = sum(entry.tokens for entry in draft.history.head) + max(int(freed * _MOST_KEPT), 0)

    trial = draft.trial()
    trial.emit(event, Rewritten("compaction"))
    carrying.carry(trial, blocks, cut.covered)
    carrying.detach_survivors(trial, cut.covered)
    with trial.reducing("compaction", "the results beside a steer are summarized, and the steer stays"):
        for entry in cut.split:
            results = (part for part, item in enumerate(entry.items) if item.kind == "tool_result")
            trial.edit(entry, dict.fromkeys(results, Edit(remove=True)), "trimmed")
    carrying.take_out_blocks(trial, outdated)
    if pending and draft.options.pruning == "stable":
        ledger = gather_names(trial, stable.prune_beyond(trial, tail_allowance(trial, levels_of(trial))), ledger)
    drop_stale(trial)
    carrying.drop_superseded(trial)
    point_to_lost_reads(trial, ledger)
    write_head(trial, "compaction", ledger, most=min(most, _room_for_head(trial)), sparing=True)
    if trial.used >= draft.used or (within is not None and trial.used > within):
        return None
    # The size after is known only now, and applying the event does not read it.
    record = replace(record, after=trial.predicted)
    trial.events[len(draft.events)] = replace(event, record=record)
    draft.adopt(trial)
    return record


def _room_for_head(draft: Draft) -> int:
    """Returns what the goal leaves for the head. A tail that `keepRecent` widened does not push it out."""
    levels, history = levels_of(draft), draft.history
    rest = draft.used - sum(entry.tokens for entry in history.head) + sum(pin.tokens for pin in shown_pins(draft))
    return max(levels.goal - rest, levels.room - tail_allowance(draft, levels), 1)


def _summary(draft: Draft, cut: Cut, pending: PendingSummary | None) -> Summary:
    """Returns the cut's summary. What leaves from behind a pending summary's end is added by extraction."""
    if pending is None:
        return tiers.without_model(draft, cut)
    summary, ids = pending.summary, [entry.id for entry in cut.covered]
    if later := tiers.extracted(draft, cut.covered[ids.index(pending.last_entry) + 1 :]).text:
        text = f"{summary.text}\n\nAfter that:\n{later}"
        summary = replace(summary, text=text, tokens=draft.rules.count(text))
    sources = ranges.union(cut.source_ids, *(child.source_ids for child in tiers.children_of(draft, summary)))
    return replace(summary, id=draft.session.next_summary, source_ids=sources)
