import pytest

from sidecar.engine.request_stats import usage_of
from sidecar.history import events as ev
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
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31000", "rate_limit"),
        (500, "Internal server error", "other"),
    ],
)
def test_an_error_that_size_does_not_explain_changes_nothing(status, body, cause):
    host = busy()
    before = host.session
    result = host.report_error(body, status)
    assert (result.retry, result.cause) == (False, cause) and host.session is before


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
