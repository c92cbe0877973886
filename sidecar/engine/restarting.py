"""An agent's own compaction: the request begins anew, and the transcript keeps what left it."""

from collections.abc import Collection

from sidecar.compaction.head import write_head
from sidecar.draft import Draft
from sidecar.history import events as ev
from sidecar.history import ranges, rounds
from sidecar.history.state import Ledger
from sidecar_protocol.common import IdRanges, Restart


def restart(draft: Draft, reason: str, left: IdRanges, kept: Collection[int] = ()) -> None:
    """Empties the request, but for the pins and the `kept` entries. `left` is what the agent gave up."""
    history, before = draft.history, draft.predicted
    draft.remove(entry for entry in (*history.preamble, *history.entries) if entry.id not in kept)
    draft.emit(ev.Headed(Ledger(), (), summaries=()), ev.Rewritten("edit"))
    if history.pins:
        write_head(draft, "pin")
    draft.emit(ev.Reduced(ev.RESTART, reason, before, draft.predicted, left))


def restart_as_told(draft: Draft, told: Restart) -> None:
    """Follows a compaction that the newest message tells of. A reply and its results stay or go together."""
    history = draft.history
    newest, distances = history.branch[-1][1], ranges.union(told.kept, ((0, 0),))
    kept = {
        entry.id
        for entry in (*history.preamble, *history.entries)
        if entry.id > 0 and ranges.holds(distances, ranges.size(ranges.clipped(history.branch, entry.id + 1, newest)))
    }
    kept.update(entry.id for entry in history.preamble if entry.kind == "system" and not entry.synthetic)
    kept = _with_their_rounds(draft, kept)
    left = ranges.without(history.branch, ranges.union(history.given_up, ranges.of(kept)))
    if history.pending:
        draft.emit(ev.SummaryStored(None))
    restart(draft, f"the agent compacted {'when asked' if told.manual else 'by itself'}", left, kept)


def _with_their_rounds(draft: Draft, kept: set[int]) -> set[int]:
    """Adds the rest of each kept round, and the round of each call that a later, kept message answers."""
    entries, whole = draft.history.entries, set(kept)
    answered = {item.call_id for entry in entries if entry.id in kept for item in entry.items}
    for each in rounds.newest_first(entries, draft.spans):
        members = entries[each.start : each.end]
        items = [item for entry in members for item in entry.items]
        if any(entry.id in kept for entry in members) or any(
            call.id in answered for one in items for call in one.calls
        ):
            whole.update(entry.id for entry in members)
            answered.update(item.call_id for item in items)
            answered.difference_update(call.id for item in items for call in item.calls)
    return whole
