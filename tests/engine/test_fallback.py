"""What is done when a model's summary fails or is late."""

import pytest

from sidecar.engine import fallback
from sidecar.engine.fallback import SummaryStatus
from sidecar.errors import Refusal
from sidecar_protocol import Compaction, Options

FAILED = Compaction("s", "c1", "failed", "automatic", "single", "HTTP 500", 9, 9, ())
DEGRADE, ASK = Options(), Options(on_failure="ask")


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        (DEGRADE, SummaryStatus(True), None),
        (DEGRADE, SummaryStatus(False), "no model is offered"),
        (Options(summarizer="extractive"), SummaryStatus(False), "the summarizer is extractive"),
        (DEGRADE, SummaryStatus(True, FAILED), "the model's summary failed: HTTP 500"),
        (ASK, SummaryStatus(True, FAILED), None),
    ],
)
def test_a_request_goes_without_a_model_only_for_a_reason(options, status, reason):
    why = fallback.for_prepare(options, status)
    assert (why and why.reason) == reason


def test_a_request_waits_until_it_is_late_or_has_waited_too_often():
    status = SummaryStatus(True, running="job")
    assert fallback.instead_of_waiting(DEGRADE, status, 3, is_late=False) is None
    assert "kept changing" in fallback.instead_of_waiting(DEGRADE, status, 4, is_late=False).reason
    assert fallback.instead_of_waiting(DEGRADE, status, 0, is_late=True).compaction_id == "job"


def test_after_a_failure_the_user_is_asked_and_may_choose_not_to_wait():
    status = SummaryStatus(True, FAILED, is_resting=True)
    with pytest.raises(Refusal) as refused:
        fallback.instead_of_waiting(ASK, status, 0, is_late=False)
    assert refused.value.data.reason == "needsUserDecision"
    assert fallback.for_compact(ASK, status, None, None, 0) is None
    assert "HTTP 500" in fallback.for_compact(ASK, status, "degrade", None, 0).reason
