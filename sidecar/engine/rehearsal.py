"""Work for a coming compaction that needs no model. It only fills memos, so it changes no request."""

from collections.abc import Callable

from sidecar.compaction.cut import Cut, before_tail
from sidecar.compaction.levels import levels_of, tail_allowance
from sidecar.draft import Draft
from sidecar.history import ranges
from sidecar_protocol.common import IdRanges

_STAGES, _FIRST_STAGE = 14, 8  # By default a stage is 5% of the budget, and the first comes before any prune.


def stage_of(draft: Draft) -> int | None:
    """How near the trigger is. One rehearsal is due at each stage, and none at None."""
    stage = draft.used * _STAGES // max(draft.level(draft.options.trigger_percent), 1)
    return stage if _FIRST_STAGE <= stage < _STAGES else None


def rehearse(draft: Draft, pause: Callable[[], None]) -> IdRanges:
    """Returns the items that the next segment is likely to start with. `pause` is called between small steps."""
    entries = draft.history.entries
    for entry in entries:
        _ = entry.names
        pause()
    cut = before_tail(draft, tail_allowance(draft, levels_of(draft)), max(draft.options.keep_recent, 1))
    return _likely_start(cut) if cut else ()


def _likely_start(cut: Cut) -> IdRanges:
    """A task that began late may be over by then, and leave after all. One that began early is taken to stay."""
    late = [entry.id for entry in cut.covered[cut.index // 2 :] if entry.id in cut.held]
    return ranges.clipped(cut.source_ids, 0, late[0]) if late else cut.source_ids
