"""`context/prepare`: repair, compact if due, prune, evict, fit, then the reminder."""

from msgspec import Struct
from msgspec.json import decode

from sidecar.compaction.compacting import Cause, compact
from sidecar.compaction.cut import Cut, before_tail
from sidecar.compaction.fitting import fit, overflows, require_room, restore_head
from sidecar.compaction.head import write_head
from sidecar.compaction.ledger import gather_names
from sidecar.compaction.levels import Levels, levels_of, tail_allowance
from sidecar.compaction.plans import SummaryPlan, compaction_plan, prefire_plan, valid_pending
from sidecar.dialects.cache_lifetime import stated_lifetime
from sidecar.draft import BRIDGE_TOKENS, Draft
from sidecar.engine import learned, reasoning
from sidecar.engine.appending import require_revision
from sidecar.engine.fallback import Fallback
from sidecar.engine.relocation import point_at_own_files
from sidecar.engine.repair import repair
from sidecar.engine.request_stats import RequestStats, usage_of
from sidecar.engine.system_and_tools import reframe
from sidecar.errors import Refusal
from sidecar.history.events import Sent, SummaryStored
from sidecar.history.items import may_be_marked
from sidecar.pruning import classic, images, stable
from sidecar.pruning.repeats import drop_stale, point_to_lost_reads
from sidecar_protocol.context import PrepareParams, PrepareResult


class SummaryRequest(Struct, frozen=True):
    """A summary that a model should write. `expected` is the tokens that the host has announced."""

    plan: SummaryPlan
    cause: Cause
    expected: int = 0


class Prepared(Struct, frozen=True):
    """A request, with its measures and any summary to start in the background."""

    result: PrepareResult
    stats: RequestStats
    summary_request: SummaryRequest | None = None
    warning: str | None = None


class MustWait(Exception):
    """The request cannot fit until a model has written a summary."""

    def __init__(self, summary_request: SummaryRequest) -> None:
        self.summary_request = summary_request


def prepare(draft: Draft, params: PrepareParams, fallback: Fallback | None) -> Prepared:
    require_revision(draft.base, params.expected_revision)
    reframe(draft, params)
    point_at_own_files(draft, "moved")
    learned.expire(draft)
    repair(draft)
    reasoning.unbind(draft)  # Before the request is measured, and again before it is rendered.
    if params.reminder and params.reminder.strip():
        draft.closing = params.reminder
        draft.closing_tokens = draft.own(draft.dialect.user_message(params.reminder)).tokens + BRIDGE_TOKENS
    if _has_cache_expired(draft, params.idle_ms):
        _reduce_early(draft, fallback)
    untouched = draft.trial()
    try:
        summary_request = _make_room(draft, params.expect_tokens, fallback)
    except Refusal:  # A guess must not stop a request that the provider might take.
        if not learned.drop_guesses(untouched):
            raise
        draft.adopt(untouched)
        summary_request = _make_room(draft, params.expect_tokens, fallback)
    reasoning.unbind(draft)
    reasoning.keep_reminder(draft)
    rewrite = draft.session.rewrite if draft.session.sent else None
    if draft.session.rewrite or not draft.session.sent or (draft.session.interjected and reasoning.is_bound(draft)):
        draft.emit(Sent())
    request = draft.render(draft.closing)
    result = PrepareResult(request.messages, usage_of(draft), draft.result().revision, request.system, rewrite)
    return Prepared(result, RequestStats.of(draft, params.reminder), summary_request, _crowding(draft))


def preview(draft: Draft) -> PrepareResult:
    """Renders the request, with fillers for open calls. The caller throws the draft away."""
    repair(draft)
    request = draft.render(None)
    return PrepareResult(request.messages, usage_of(draft), draft.base.revision, request.system)


def prefire(draft: Draft) -> SummaryRequest | None:
    """Plans pass 1, if it is due. The plan keeps the draft, which is never stored."""
    if (
        draft.options.two_pass == "off"
        or not levels_of(draft).prefire <= draft.used <= draft.capacity
        or valid_pending(draft)
    ):
        return None
    repair(draft)
    plan = prefire_plan(draft)
    return SummaryRequest(plan, Cause("automatic", f"{_fullness(draft)}, near the trigger")) if plan else None


def _make_room(draft: Draft, expected: int, fallback: Fallback | None) -> SummaryRequest | None:
    summary_request = None
    images.evict(draft)
    if draft.used > draft.capacity:
        require_room(draft)
    restore_head(draft)
    if draft.options.passthrough and _needs_room(draft, expected):
        _catch_up(draft)
    if not draft.options.passthrough or _needs_room(draft, expected):
        _prune(draft)
    if _needs_room(draft, expected):
        cause = _cause(draft, expected)
        summary_request = _compact_if_due(draft, cause, expected, fallback)
        if overflows(draft):
            if summary_request:
                raise MustWait(summary_request)
            fit(draft, cause)
    return summary_request


def _has_cache_expired(draft: Draft, idle_ms: int | None) -> bool:
    """Whether the pause has outlasted the cache's lifetime. Where none is stated, the cache counts as warm."""
    if idle_ms is None or idle_ms <= 1000 or not draft.session.sent:  # No lifetime is under a second.
        return False
    lifetime = draft.options.cache_ttl_s or _requested_lifetime(draft)
    return lifetime is not None and idle_ms > lifetime * 1000


def _requested_lifetime(draft: Draft) -> int | None:
    frame, request = draft.session.frame, draft.render(None)
    parts = (frame.tools, request.system, *request.messages)
    return stated_lifetime((decode(raw) for raw in parts if raw and may_be_marked(raw)), decode(frame.settings))


def _reduce_early(draft: Draft, fallback: Fallback | None) -> None:
    """Makes the reductions that were waiting for a rewrite, which is free now. It never waits for a model.

    Under `passthrough` the request stays the agent's own until it is as full as when a summary is started.
    """
    is_near_due = draft.used >= levels_of(draft).prefire
    if draft.used > draft.capacity or (draft.options.passthrough and not (is_near_due or _is_reduced(draft))):
        return
    images.evict(draft, is_free=True)
    if draft.options.passthrough and is_near_due:
        _catch_up(draft)
    _prune(draft, is_free=True)
    if not _needs_room(draft, 0):
        _compact_early(draft, fallback)


def _compact_early(draft: Draft, fallback: Fallback | None) -> None:
    """Takes a summary that is ready or, with no model to ask, extracts one that is nearly due."""
    levels = levels_of(draft)
    cut = _worthwhile_cut(draft, levels) if draft.used >= levels.prefire or valid_pending(draft) else None
    if cut is None:
        return
    cause = Cause("automatic", f"{_fullness(draft)}, and the provider's cache has expired")
    if not _compact_with_pending(draft, cut, cause, levels.goal, has_model=fallback is None) and fallback:
        compact(draft, cut, fallback.explaining(cause))


def _is_reduced(draft: Draft) -> bool:
    history = draft.history
    return bool(history.summaries) or any(entry.form in ("trimmed", "cleared") for entry in history.entries)


def _needs_room(draft: Draft, expected: int) -> bool:
    return draft.used + expected >= draft.level(draft.options.trigger_percent) or overflows(draft)


def _catch_up(draft: Draft) -> None:
    """Makes the reductions that `passthrough` put off when the messages arrived."""
    if draft.options.pruning == "stable":
        stable.cap_all(draft)
    elif draft.options.pruning == "classic" and (cleared := classic.clear_old(draft)):
        write_head(draft, "hard_clear", gather_names(draft, cleared))


def _prune(draft: Draft, *, is_free: bool = False) -> None:
    """Prunes by the session's policy. It goes before compaction, which it may make needless."""
    policy = draft.options.pruning
    if policy == "stable" and (pruned := stable.prune(draft, is_free=is_free)):
        drop_stale(draft)
        point_to_lost_reads(draft, draft.history.ledger)
        write_head(draft, "prune", gather_names(draft, pruned))
    elif policy == "classic" and (pruned := classic.trim_old(draft)):
        write_head(draft, "soft_trim", gather_names(draft, pruned))


def _compact_if_due(draft: Draft, cause: Cause, expected: int, fallback: Fallback | None) -> SummaryRequest | None:
    levels = levels_of(draft)
    if draft.used + expected < levels.trigger and not overflows(draft):
        return None
    cut = _worthwhile_cut(draft, levels)
    if cut is None:
        return None
    if _compact_with_pending(draft, cut, cause, _goal(levels, expected), has_model=fallback is None):
        return None
    if fallback is None and cut.tokens >= levels.least_gain and (plan := compaction_plan(draft.trial(), cut)):
        return SummaryRequest(plan, cause, expected)
    if fallback:
        cause = fallback.explaining(cause)
    compact(draft, cut, cause)
    return None


def _worthwhile_cut(draft: Draft, levels: Levels) -> Cut | None:
    cut = before_tail(draft, tail_allowance(draft, levels), max(draft.options.keep_recent, 1))
    return cut if cut and cut.tokens >= (1 if overflows(draft) else levels.least_gain) else None


def _compact_with_pending(draft: Draft, cut: Cut, cause: Cause, goal: int, *, has_model: bool) -> bool:
    """Compacts with the pending summary. False if there is none, or if it needs pass 2 first."""
    found = valid_pending(draft)
    if found is None:
        return False
    pending, pending_cut = found
    needs_pass_2 = pending.strategy == "pass1" and has_model
    if needs_pass_2 and draft.options.two_pass == "always":
        return False
    if compact(draft, pending_cut, cause, pending, within=goal if cut.index > pending_cut.index else None):
        return True
    if needs_pass_2:
        return False
    if not compact(draft, max(cut, pending_cut, key=lambda each: each.index), cause, pending):
        draft.emit(SummaryStored(None))
        compact(draft, cut, cause.because("the model's summary gained nothing"))
    return True


def _goal(levels: Levels, expected: int) -> int:
    return max(min(levels.goal, levels.trigger - expected), levels.fixed + levels.room // 2)


def _cause(draft: Draft, expected: int) -> Cause:
    pending = draft.base.rewrite.reason if draft.base.rewrite else ""
    if pending == "model_switch":
        return Cause("model_switch", f"{_fullness(draft)} of the new model")
    if overflows(draft):
        return Cause("overflow", _fullness(draft))
    if draft.used < draft.level(draft.options.trigger_percent):
        return Cause("event", f"{_fullness(draft)}, and the host expects {expected:,} more tokens")
    return Cause("automatic", f"{_fullness(draft)}, past the trigger at {draft.options.trigger_percent:g}%")


def _fullness(draft: Draft) -> str:
    return f"the request takes {100 * draft.predicted // draft.session.budget}% of the budget"


def _crowding(draft: Draft) -> str | None:
    """Says what cannot shrink, when that alone is past the target."""
    if draft.used <= draft.level(draft.options.target_percent):
        return None
    fixed = levels_of(draft).fixed
    if fixed <= draft.level(draft.options.target_percent):
        return None
    return (
        f"The system text, the tools, the pins and the task take {draft.as_predicted(fixed):,} of "
        f"{draft.session.budget:,} tokens and cannot shrink, which leaves little room for the conversation."
    )
