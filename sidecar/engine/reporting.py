"""`context/report`: learns from the provider's count, or from its refusal."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from sidecar.dialects.provider_errors import Diagnosis, diagnose
from sidecar.draft import Draft
from sidecar.engine.fallback import Fallback
from sidecar.engine.preparing import prepare
from sidecar.engine.request_stats import RecentRequests, RequestStats
from sidecar.errors import Refusal
from sidecar.history.events import Calibrated, Event, Limited, Rewritten
from sidecar.history.state import Calibration, Limits
from sidecar.pruning.images import body_limit
from sidecar.tokens.calibration import calibrated, looks_cut
from sidecar_protocol.context import PrepareParams, ProviderError, ReportParams, ReportResult

# Where the provider gives no figure, each retry is this much smaller, so that retries soon come to an end.
_STEP_DOWN = 0.8


def report(draft: Draft, params: ReportParams, recent_requests: RecentRequests, client: object) -> ReportResult:
    stats = recent_requests.find(client, params.revision, draft)
    return report_error(draft, params.error, stats) if params.error else report_usage(draft, params.usage or {}, stats)


def report_usage(draft: Draft, usage: dict[str, Any], stats: RequestStats | None) -> ReportResult:
    """Calibrates the count. `stats` is None if the request is not known; then nothing is learnt."""
    reported, calibration = draft.dialect.input_tokens(usage), draft.session.calibration
    if not reported or stats is None or stats.model != draft.session.profile.model.name:
        return ReportResult(retry=False)
    if looks_cut(calibration, stats.estimate, reported, draft.history.estimated):
        warning = (
            f"The provider counted {reported:,} input tokens where about {draft.as_predicted(stats.estimate):,} were "
            "sent. It may have cut the prompt: check that the server's context size matches contextWindow."
        )
        return ReportResult(retry=False, warning=warning)
    learnt = Calibrated(calibrated(calibration, stats.estimate, reported))
    if reported > draft.session.budget and _next_request(draft, stats, learnt) is None:
        # No request would follow, and so no report that could correct this one.
        warning = (
            f"The reported {reported:,} input tokens were ignored, since by that count nothing fits the budget of "
            f"{draft.session.budget:,}. Report the usage of one call, not a running total, and check contextWindow."
        )
        return ReportResult(retry=False, warning=warning)
    draft.emit(learnt)
    return ReportResult(retry=False)


def report_error(draft: Draft, error: ProviderError, stats: RequestStats | None) -> ReportResult:
    """Learns a limit from a refusal, and keeps it only if the next request is then smaller and fits."""
    diagnosis, stats = diagnose(error.status, error.body), stats or RequestStats.of(draft)
    if stats.model != draft.session.profile.model.name:
        return ReportResult(retry=diagnosis.cause not in ("rate_limit", "other"), cause=diagnosis.cause)
    trial = draft.trial()
    match diagnosis.cause:
        case "overflow":
            _learn_budget(trial, diagnosis, stats)
        case "bytes":
            limit = diagnosis.limit if diagnosis.limit and diagnosis.limit < stats.size else stats.size * _STEP_DOWN
            trial.emit(Limited(replace(trial.session.limits, body_bytes=min(int(limit), body_limit(trial)))))
        case "images" if stats.images:
            most = diagnosis.limit if diagnosis.limit and diagnosis.limit < stats.images else stats.images // 2
            trial.emit(Limited(replace(trial.session.limits, images=most)))
        case "reasoning" if any(item.kind == "reasoning" for entry in draft.history.entries for item in entry.items):
            trial.emit(Limited(replace(trial.session.limits, binds_reasoning=True)), Rewritten("reasoning"))
        case _:
            return ReportResult(retry=False, cause=diagnosis.cause)
    after = _next_request(trial, stats)
    if not (after and (after.estimate < stats.estimate or after.size < stats.size or after.images < stats.images)):
        _forget_guesses(draft, diagnosis)
        return ReportResult(retry=False, cause=diagnosis.cause, warning="Nothing more can leave the request.")
    draft.adopt(trial)
    return ReportResult(retry=True, cause=diagnosis.cause)


def _forget_guesses(draft: Draft, diagnosis: Diagnosis) -> None:
    """Forgets the limits that earlier errors suggested, since shrinking did not help. A stated window stays."""
    limits = draft.session.limits
    stated = _stated_budget(draft, diagnosis) if limits.budget and diagnosis.cause == "overflow" else None
    if limits != (unlearnt := Limits(budget=stated, binds_reasoning=limits.binds_reasoning)):
        draft.emit(Limited(unlearnt))
    if limits.budget and diagnosis.requested:
        draft.emit(Calibrated(Calibration()))


def _stated_budget(draft: Draft, diagnosis: Diagnosis) -> int | None:
    output = draft.session.profile.model.max_output_tokens
    return max(diagnosis.limit - output, diagnosis.limit // 2) if diagnosis.limit else None


def _learn_budget(draft: Draft, diagnosis: Diagnosis, stats: RequestStats) -> None:
    output, budget = draft.session.profile.model.max_output_tokens, draft.session.budget
    counted = (diagnosis.requested or 0) - output * diagnosis.includes_output
    if counted > 0 and not looks_cut(Calibration(), stats.estimate, counted, draft.history.estimated):
        draft.emit(Calibrated(calibrated(draft.session.calibration, stats.estimate, counted)))
    budget = min(budget, _stated_budget(draft, diagnosis) or budget)
    sent = draft.as_predicted(stats.estimate)
    if sent <= budget:  # The figures do not explain the refusal.
        budget = int(sent * _STEP_DOWN)
    draft.emit(Limited(replace(draft.session.limits, budget=max(budget, 1))))


def _next_request(draft: Draft, stats: RequestStats, *events: Event) -> RequestStats | None:
    """Measures the request that would follow `events`, on a copy. None if it would be refused."""
    trial = draft.trial()
    trial.emit(*events)
    with suppress(Refusal):
        prepare(trial, PrepareParams(trial.session.id, reminder=stats.reminder), Fallback("a trial"))
        return RequestStats.of(trial)
    return None
