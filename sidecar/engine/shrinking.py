"""Learns a limit from an error that says that the request was too large."""

from sidecar.dialects.provider_errors import Diagnosis
from sidecar.draft import Draft
from sidecar.engine.learned import learn
from sidecar.engine.request_stats import RequestStats
from sidecar.history.events import Calibrated
from sidecar.history.state import Calibration
from sidecar.pruning.images import body_limit
from sidecar.tokens.calibration import calibrated, looks_cut

# Where the provider gives no figure, each retry is this much smaller, so that retries soon come to an end.
_STEP_DOWN = 0.8


def shrink(draft: Draft, diagnosis: Diagnosis, stats: RequestStats) -> None:
    limit = diagnosis.limit or 0
    if diagnosis.cause == "bytes":
        stated = 0 < limit < stats.size
        most = min(limit if stated else int(stats.size * _STEP_DOWN), body_limit(draft))
        cause = f"the provider refused a request of {stats.size:,} bytes"
        learn(draft, "body_bytes", most, cause, refused=stats.size, stated=stated)
    elif diagnosis.cause == "images":
        stated = 0 < limit < stats.images
        cause = f"the provider refused a request with {stats.images} images"
        learn(draft, "images", limit if stated else stats.images // 2, cause, refused=stats.images, stated=stated)
    else:
        _shrink_budget(draft, diagnosis, stats)


def guess_budget(draft: Draft, stats: RequestStats, why: str) -> None:
    sent = draft.as_predicted(stats.estimate)
    budget = max(min(int(sent * _STEP_DOWN), draft.session.budget), 1)
    learn(draft, "budget", budget, f"the provider refused a request of {sent:,} tokens {why}", refused=sent)


def keep_stated_window(draft: Draft, diagnosis: Diagnosis) -> None:
    if diagnosis.cause == "overflow" and 0 < (budget := _stated_budget(draft, diagnosis)) < draft.session.budget:
        cause = f"the provider stated a window of {diagnosis.limit:,} tokens"
        learn(draft, "budget", budget, cause, refused=(diagnosis.limit or 0) + 1, stated=True)


def _stated_budget(draft: Draft, diagnosis: Diagnosis) -> int:
    limit = diagnosis.limit or 0
    return max(limit - draft.session.profile.model.max_output_tokens, limit // 2)


def _shrink_budget(draft: Draft, diagnosis: Diagnosis, stats: RequestStats) -> None:
    if diagnosis.cause == "rate_limit":  # Providers reckon these by characters, and some add the output cap.
        sent, limit = draft.as_predicted(stats.estimate), diagnosis.limit or 0
        budget = max(int(sent * limit / (diagnosis.requested or limit) * _STEP_DOWN), 1)
        cause = f"one request was larger than the whole rate limit of {limit:,} tokens"
        learn(draft, "budget", min(budget, draft.session.budget), cause, refused=sent, stated=True)
        return
    counted = (diagnosis.requested or 0) - draft.session.profile.model.max_output_tokens * diagnosis.includes_output
    if counted > 0 and not looks_cut(Calibration(), stats.estimate, counted, draft.history.estimated):
        draft.emit(Calibrated(calibrated(draft.session.calibration, stats.estimate, counted)))
    keep_stated_window(draft, diagnosis)
    if draft.as_predicted(stats.estimate) <= draft.session.budget:  # The figures do not explain the refusal.
        guess_budget(draft, stats, "as too long")
