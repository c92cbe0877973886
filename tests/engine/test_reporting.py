import pytest

from sidecar.engine import learned
from sidecar.engine.request_stats import usage_of
from sidecar.history import events as ev
from sidecar.history.state import Limits
from tests.support.checkers.builders import png
from tests.support.core import Host, prose

BOUND_ELSEWHERE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def busy(dialect="anthropic", window=50_000, rounds=30, **options):
    host = Host(dialect, window, pruning="off", **options)
    host.append(host.say.user_with_image("Fix the build.", png(size=2000)))
    for n in range(rounds):
        host.round(prose(1000), thinking=f"Thought {n}")
    host.prepare()
    return host


@pytest.mark.parametrize(
    ("dialect", "usage"),
    [
        ("openai-chat", {"prompt_tokens": 110_000, "prompt_tokens_details": {"cached_tokens": 100_000}}),
        ("openai-responses", {"input_tokens": 110_000, "input_tokens_details": {"cached_tokens": 100_000}}),
        ("anthropic", {"input_tokens": 10_000, "cache_read_input_tokens": 100_000}),
    ],
)
def test_cached_tokens_count_once(dialect, usage):
    host = busy(dialect, 200_000, rounds=100)
    host.report_usage(usage)
    assert host.prepare().usage.used == 110_000


def test_a_figure_from_before_a_compaction_triggers_nothing():
    host = busy(window=200_000, rounds=150)
    host.report_usage({"input_tokens": 180_000})
    record = host.compact()
    assert usage_of(host.draft()).used == record.after < 50_000
    assert host.prepare().usage.used == record.after and len(host.logged(ev.Compacted)) == 1


def test_a_figure_far_below_ours_warns_and_teaches_nothing():
    host = busy()
    used = host.last.usage.used
    assert "cut the prompt" in host.report_usage({"input_tokens": 4096}).warning
    assert host.prepare().usage.used == used


def test_an_overflow_teaches_the_real_limit():
    host = busy()
    result = host.report_error("prompt is too long: 33000 tokens > 20000 maximum")
    assert (result.retry, result.cause, host.prepare().usage.size) == (True, "overflow", 20_000)


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (
            429,
            "Request too large for gpt-4o on tokens per min (TPM): Limit 90000, Used 70000, Requested 31000",
            "rate_limit",
        ),
        (429, "Rate limit reached on requests per min (RPM): Limit 3, Used 3, Requested 1.", "rate_limit"),
        (500, "Internal server error", "other"),
        (502, None, "other"),
        (None, "Connection error.", "other"),
        (401, "Invalid image of a token", "other"),
        (400, "API key not valid. Please pass a valid API key.", "other"),
        (400, "Your credit balance is too low to access the Anthropic API.", "other"),
        (400, "Unsupported parameter: 'temperature' is not supported with this model.", "other"),
        (400, "tools.3.custom.input_schema: JSON schema is invalid", "other"),
        (400, "`max_tokens` must be greater than `thinking.budget_tokens`", "other"),
        (400, "<html><head><title>400 Bad Request</title></head><body>nginx</body></html>", "other"),
        (400, "Error code: 400 - <!DOCTYPE html><html><img src='image.png'>Bad request</html>", "other"),
        (404, "The model `gpt-9` does not exist", "other"),
    ],
)
def test_an_error_that_is_not_about_the_history_changes_nothing(status, body, cause):
    host = busy()
    before = host.session
    result = host.report_error(body, status)
    assert (result.retry, result.cause, result.warning) == (False, cause, None) and host.session is before


def test_a_refused_signature_strips_the_thinking():
    host = busy()
    assert host.report_error(BOUND_ELSEWHERE).retry
    assert "Thought" not in host.prepare().text


@pytest.mark.parametrize("reminder", [None, prose(200)])
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, "context_length_exceeded"),
        (400, None),
        (400, "prompt is too long: 33000 tokens > 20000 maximum"),
        (400, "prompt is too long: 30 tokens > 20 maximum"),
        (413, "request_too_large"),
        (400, "too many images"),
        (400, BOUND_ELSEWHERE),
    ],
)
def test_a_host_that_retries_when_told_to_comes_to_an_end(status, body, reminder):
    host = busy()
    sent = [host.prepare(reminder=reminder).text]
    while host.report_error(body, status).retry:
        sent.append(host.prepare(reminder=reminder).text)
        assert len(set(sent)) == len(sent) < 30
    assert "Fix the build." in host.prepare(reminder=reminder).text


@pytest.mark.parametrize(
    ("body", "size"),
    [
        (None, 50_000),
        ("maximum context length is 999999 tokens", 50_000),
        ("prompt is too long: 33000 tokens > 20000 maximum", 20_000),
    ],
)
def test_sizes_that_were_guessed_in_vain_are_forgotten(body, size):
    host = busy()
    while host.report_error(body, 400).retry:
        host.prepare()
    host.user(prose(5000))
    assert host.prepare().usage.size == size


def test_a_figure_by_which_nothing_would_fit_is_ignored():
    host = busy()
    used = host.last.usage.used
    assert "running total" in host.report_usage({"input_tokens": 10**9}).warning
    assert host.prepare().usage.used == used


def accept(host):
    return host.report_usage({"input_tokens": host.last.stats.estimate})


def lessons(host):
    return {each.name: each for each in learned.listed(host.draft())}


@pytest.mark.parametrize("reports_usage", [True, False])
def test_one_refusal_without_a_word_leaves_no_trace(reports_usage):
    host = busy(window=200_000, rounds=8)
    whole = host.last
    result = host.report_error(None)
    assert result.retry and "no reason" in result.warning
    assert host.prepare().usage.used < whole.usage.used and "no reason" in lessons(host)["budget"].cause
    if reports_usage:
        assert accept(host).warning is None
    host.round("Done.")
    after = host.prepare()
    assert after.usage.size == 200_000 and after.usage.used > whole.usage.used and not host.history.summaries
    accept(host)
    assert host.session.limits == Limits()


def test_a_server_that_overflows_without_a_word_is_probed_ever_more_rarely():
    host, refused_at = busy(window=200_000, rounds=1), []
    for step in range(250):
        host.round(prose(500))
        while host.prepare().usage.used > 8000:
            refused_at.append(step)
            assert host.report_error(None).retry
        accept(host)
    first, second, third, fourth = refused_at
    assert second - first == 1 and third - second >= 40 and fourth - third >= 160


def test_a_guessed_budget_expires():
    host = busy()
    host.report_error("context_length_exceeded")
    assert lessons(host)["budget"].items_left == 20
    for _ in range(10):
        assert host.prepare().usage.size < 50_000
        host.round("Done.")
    assert host.prepare().usage.size == 50_000 and not lessons(host)


def test_a_guessed_budget_does_not_stop_a_long_prompt():
    host = busy()
    host.report_error("context_length_exceeded")
    host.prepare()
    accept(host)
    host.user(prose(35_000))
    assert host.prepare().usage.size == 50_000


def test_a_limit_that_an_earlier_release_stored_is_lifted():
    host = busy(window=200_000, rounds=3)
    host.change(lambda draft: draft.emit(ev.Limited(Limits(budget=6593, body_bytes=30_000))))
    assert lessons(host).keys() == {"budget", "bodyBytes"}
    assert host.prepare().usage.size == 200_000 and not lessons(host)


def test_a_request_larger_than_the_whole_rate_limit_is_made_smaller():
    host = busy()
    result = host.report_error("Request too large on tokens per min (TPM): Limit 20000, Requested 33000.", 429)
    assert (result.retry, result.cause) == (True, "rate_limit") and "20,000" in result.warning
    assert host.prepare().usage.used < 20_000


def test_a_rate_limit_that_the_request_may_exceed_brings_a_warning():
    host = busy()
    before = host.session
    result = host.report_error("This request would exceed the rate limit of 20,000 input tokens per minute.", 429)
    assert not result.retry and "20,000" in result.warning and host.session is before


def test_a_figure_past_the_window_is_ignored():
    host = busy(window=128_000)
    used = host.last.usage.used
    assert "900,000" in host.report_usage({"input_tokens": 900_000}).warning
    assert host.prepare().usage.used == used


def test_a_figure_that_was_too_high_yields_to_the_next():
    host = busy(window=200_000)
    used = host.last.usage.used
    host.report_usage({"input_tokens": 3 * used})
    assert lessons(host)["calibration"].value == 3
    assert accept(host).warning is None and host.prepare().usage.used == used


def test_a_guess_far_below_the_window_is_announced():
    assert "sidecar reset" in busy(window=200_000, rounds=8).report_error("context_length_exceeded").warning
