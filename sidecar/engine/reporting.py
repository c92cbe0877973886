"""`context/report`: learns from the provider's count, or from its refusal."""

from typing import Any

from sidecar.dialects.usage import reported_in
from sidecar.draft import Draft
from sidecar.engine import learned, refusals, trials
from sidecar.engine.request_stats import RecentRequests, RequestStats
from sidecar.history.events import Billed, Calibrated
from sidecar.tokens.calibration import calibrated, looks_cut
from sidecar_protocol.context import ProviderError, ReportParams, ReportResult

_LIKELY_ERROR = 1.5
"""A figure within this factor of ours is believed even past the window, which may itself be a guess."""


def report(draft: Draft, params: ReportParams, recent_requests: RecentRequests, client: object) -> ReportResult:
    stats = recent_requests.find(client, params.revision, draft)
    return report_error(draft, params.error, stats) if params.error else report_usage(draft, params.usage or {}, stats)


def report_error(draft: Draft, error: ProviderError, stats: RequestStats | None) -> ReportResult:
    return refusals.heal(draft, error, stats or RequestStats.of(draft))


def report_usage(draft: Draft, usage: dict[str, Any], stats: RequestStats | None) -> ReportResult:
    """Takes note of an accepted request. `stats` is None if it is not known; then nothing is learnt."""
    if stats is None or stats.model != draft.session.profile.model.name:
        return ReportResult(retry=False)
    attempt = draft.session.attempt
    notice = trials.succeed(draft) if attempt and (attempt.gave_up or attempt.number == stats.attempt) else None
    doubt = _calibrate(draft, draft.dialect.input_tokens(usage), stats)
    if not doubt and (counted := reported_in(usage)):
        draft.emit(Billed(counted))
    learned.note_accepted(draft, stats)
    if not stats.attempt:
        learned.forget(draft, [learned.ACCIDENT])
    return ReportResult(retry=False, warning=" ".join(filter(None, [notice, doubt])) or None)


def _calibrate(draft: Draft, reported: int | None, stats: RequestStats) -> str | None:
    """Calibrates the count, or returns why the figure is not believed."""
    if not reported:
        return None
    calibration, sent = draft.session.calibration, draft.as_predicted(stats.estimate)
    if looks_cut(calibration, stats.estimate, reported, draft.history.estimated):
        return (
            f"The provider counted {reported:,} input tokens where about {sent:,} were sent. "
            "It may have cut the prompt: check that the server's context size matches contextWindow."
        )
    learnt = Calibrated(calibrated(calibration, stats.estimate, reported))
    window = draft.session.profile.model.context_window
    # If nothing fits by that count, no request would follow, and so no report that could correct it.
    if reported > max(window, sent * _LIKELY_ERROR) or (
        reported > draft.session.budget and refusals.next_request(draft, stats, learnt) is None
    ):
        return (
            f"The reported {reported:,} input tokens were ignored, since about {sent:,} were sent and the window is "
            f"{window:,}. Report the usage of one call, not a running total, and check contextWindow."
        )
    draft.emit(learnt)
    return None
