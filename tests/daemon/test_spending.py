"""`session/cost`: the calls as they were billed, beside the same calls unmanaged."""

import pytest

from tests.support.host import Summarizer, refused

MODEL = "gpt-4.1"  # $2 for a million tokens, $0.50 from the cache, and $8 for output.


def usage(size, cached=0, output=0):
    return {"prompt_tokens": size, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}


def step(chat, cached=0, tokens=500):
    """One call whose reported size is our own count. Returns that size."""
    size = chat.prepare()["usage"]["used"]
    chat.call("context/report", usage=usage(size, cached, 10))
    chat.work(tokens)
    return size


def test_a_session_that_lost_nothing_costs_the_same_as_unmanaged(daemon):
    chat = daemon.chat(model=MODEL)
    first = step(chat)
    second = step(chat, cached=first)
    found = chat.call("session/cost")
    figures = {"calls": 2, "input": first + second, "cached": first, "output": 20}
    dollars = pytest.approx((2 * second + 0.5 * first + 8 * 20) / 1e6, abs=1e-6)
    assert found["conversation"] == figures | {"estimated": 0, "dollars": dollars}
    assert found["unmanaged"] == figures | {"estimated": 2, "dollars": dollars}


def test_unmanaged_keeps_the_whole_conversation_and_its_cache_and_summaries_are_counted(daemon):
    answer = {"text": "The agent read some of the source files.", "stopReason": "stop", "usage": usage(9000, 8000, 30)}
    chat, twin = daemon.chat(Summarizer(answer), model=MODEL), daemon.chat(model=MODEL)
    sizes = [0]
    for number in range(9):
        if number == 8:
            assert chat.compact()["status"] == "completed"
        step(chat, cached=sizes[-1] if number < 8 else 0)
        sizes.append(step(twin, cached=sizes[-1]))
    found, whole = chat.call("session/cost"), twin.call("session/cost")["conversation"]
    assert found["conversation"]["input"] < whole["input"] - 1000
    for name in ("input", "cached", "dollars"):
        assert found["unmanaged"][name] == pytest.approx(whole[name], rel=0.02)
    billed = {"calls": 1, "input": 9000, "cached": 8000, "output": 30, "estimated": 0, "dollars": 0.00624}
    assert found["summaries"] == billed


def test_calls_with_no_usage_are_estimated_and_a_fork_counts_only_its_own(daemon):
    chat = daemon.chat(Summarizer("The agent read some of the source files."))
    chat.work()  # Before any request, so not paid for here.
    sizes = []
    for _ in range(6):
        sizes.append(chat.prepare()["usage"]["used"])
        chat.work()
    chat.compact()
    found = chat.call("session/cost")
    estimate = {"calls": 6, "estimated": 6, "input": sum(sizes), "cached": sum(sizes[:-1])}
    assert found["conversation"].items() >= estimate.items() and "dollars" not in found["conversation"]
    assert (found["summaries"]["estimated"], found["unpriced"]) == (1, ["test-model"])
    assert chat.call("session/cost", priceAs=f"openai/{MODEL}")["conversation"]["dollars"] > 0
    refused("invalidParams", chat.call, "session/cost", priceAs="no-such-model")
    assert chat.fork().call("session/cost")["conversation"]["calls"] == 0


def test_usage_that_is_reported_after_its_reply_is_not_a_second_call(daemon):
    chat = daemon.chat()
    for _ in range(2):
        request = chat.prepare()
        chat.append(*chat.build.reply("Done."))
        chat.call("context/report", usage=usage(request["usage"]["used"]), revision=request["revision"])
        chat.say("Again.")
    assert chat.call("session/cost")["conversation"].items() >= {"calls": 2, "estimated": 0}.items()
