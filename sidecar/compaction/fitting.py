"""Fits a request that is still too large after compaction. Each rung gives up more than the last."""

from collections.abc import Callable
from functools import partial

from sidecar.compaction import carrying
from sidecar.compaction.compacting import Cause, compact
from sidecar.compaction.cut import before_tail
from sidecar.compaction.head import write_head
from sidecar.compaction.levels import ledger_allowance, levels_of, task_of
from sidecar.draft import Draft
from sidecar.errors import Refusal
from sidecar.history import injected, ranges
from sidecar.history.events import Reduced
from sidecar.history.items import Entry
from sidecar.pruning.excerpts import ALL_TEXT, RESULTS, shrink_together
from sidecar.pruning.images import body_limit, body_size

_USEFUL_EXCERPT = 150  # Tokens.


def require_room(draft: Draft) -> None:
    """Refuses early, before any summary is paid for, what no reduction can make fit."""
    frame, task = draft.session.frame, task_of(draft.history)
    needed = frame.system_tokens + frame.tools_tokens + draft.closing_tokens + (task.tokens if task else 0)
    needed += sum(entry.tokens for entry in draft.history.preamble if entry.kind == "system" and entry.turn == 0)
    if needed > draft.capacity:
        raise _too_small(draft, needed)


def fit(draft: Draft, cause: Cause) -> None:
    rungs: tuple[Callable[[], None], ...] = (
        partial(_trim_results, draft),
        partial(_trim_all, draft, _USEFUL_EXCERPT),
        partial(_shorten_tail, draft, cause, 1),
        partial(_shrink_head, draft),
        partial(_trim_all, draft, 0),
        partial(_shorten_tail, draft, cause, 0),
        partial(_shrink_head, draft),
        partial(_trim_protected, draft),
        partial(_drop_the_rest, draft),
    )
    for rung in rungs:
        if _excess(draft) > 0:
            rung()
    if draft.used > draft.capacity:
        raise _too_small(draft, draft.used)
    if body_size(draft) > body_limit(draft):
        raise Refusal(
            "budgetTooSmall",
            f"The request needs {body_size(draft):,} bytes, and its body may have {body_limit(draft):,}. "
            "Shorten the system text, the tools or the latest user message, or raise maxBodyBytes.",
        )


def restore_head(draft: Draft) -> None:
    """Gives the summaries and the ledger their room back, once what crowded them out has gone."""
    history = draft.history
    if history.head_is_squeezed:
        levels = levels_of(draft)
        whole = sum(summary.tokens for summary in history.summaries) + ledger_allowance(draft, levels)
        if draft.used + whole < levels.trigger:
            write_head(draft, "restore")
            if history.head_is_squeezed:  # The same text fitted before.
                draft.keep_head(history.ledger, squeezed=False)


def overflows(draft: Draft) -> bool:
    return _excess(draft) > 0


def _excess(draft: Draft) -> int:
    """Returns the tokens too many. An excess of bytes counts at the request's own bytes per token."""
    size = body_size(draft)
    return max(draft.used - draft.capacity, -(-draft.used * (size - body_limit(draft)) // size))


def _goal(draft: Draft) -> int:
    """Returns a size well under the limit, so that the next step need not trim again."""
    return min(levels_of(draft).goal, int((draft.used - _excess(draft)) * 0.85))


def _open_to_trimming(draft: Draft) -> list[Entry]:
    kept = draft.history.pinned | {task.id for task in [task_of(draft.history)] if task}
    return [
        entry for entry in draft.history.entries if entry.id > 0 and entry.id not in kept and entry.kind != "system"
    ]


def _trim_results(draft: Draft) -> None:
    results = [entry for entry in _open_to_trimming(draft) if entry.kind == "tool_result"]
    with draft.reducing("trim", "the request is over the budget"):
        shrink_together(draft, results, _goal(draft), RESULTS, least=_USEFUL_EXCERPT)


def _trim_all(draft: Draft, least: int) -> None:
    entries = [entry for entry in _open_to_trimming(draft) if not entry.steer]
    with draft.reducing("trim", "the request is over the budget"):
        shrink_together(draft, entries, _goal(draft), ALL_TEXT, least=least, evict=True)


def _shorten_tail(draft: Draft, cause: Cause, keep_recent: int) -> None:
    if cut := before_tail(draft, 0, keep_recent):
        compact(draft, cut, Cause("overflow", cause.because("the recent messages do not fit").reason))


def _shrink_head(draft: Draft) -> None:
    before, head = draft.predicted, sum(entry.tokens for entry in draft.history.head)
    for most in (max(head - _excess(draft) - sum(pin.tokens for pin in draft.history.pins) - 50, 0), 0):
        if head and _excess(draft) > 0:
            write_head(draft, "trim", most=most)
    if draft.predicted < before:
        sources = ranges.union(*(summary.source_ids for summary in draft.history.summaries))
        draft.keep_head(draft.history.ledger, squeezed=True)
        draft.emit(Reduced("trim", "the summaries and the ledger do not fit", before, draft.predicted, sources))


def _trim_protected(draft: Draft) -> None:
    entries = [*_open_to_trimming(draft), *(entry for entry in draft.history.preamble if entry.kind != "system")]
    pinned = draft.history.pinned
    with draft.reducing("trim", "the steers and the project instructions do not fit"):
        unpinned = [entry for entry in entries if entry.id not in pinned]
        shrink_together(draft, unpinned, draft.used - _excess(draft), ALL_TEXT, evict=True)


def _drop_the_rest(draft: Draft) -> None:
    """Drops all but the system text and the task. Pinned items go on in the head."""
    task, history = task_of(draft.history), draft.history
    with draft.reducing("trim", "only the system text, the pins and the task fit"):
        entries = [e for e in history.entries if not (e is task or e.kind == "system" or _is_untouchable(e))]
        blocks = [block for block in carrying.blocks_to_carry(draft, entries) if block.is_verbatim]
        draft.remove([*entries, *(e for e in history.preamble if e.kind == "user" and not e.is_verbatim)])
        carrying.carry(draft, blocks, entries)
        write_head(draft, "trim", most=0)
        draft.keep_head(history.ledger, squeezed=True)


def _is_untouchable(entry: Entry) -> bool:
    return entry.is_verbatim and injected.is_standing(entry)


def _too_small(draft: Draft, needed: int) -> Refusal:
    needed = draft.as_predicted(needed)
    return Refusal(
        "budgetTooSmall",
        f"The system text, the tools, the pins and the latest user message need {needed:,} tokens, and the budget is "
        f"{draft.session.budget:,}. Shorten or drop one of them, lower maxOutputTokens, or use a larger model.",
        needed=needed,
        size=draft.session.budget,
    )
