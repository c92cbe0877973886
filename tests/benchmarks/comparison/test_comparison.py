"""The comparison's figures mean what the manual says."""

import json

import pytest

from tests.benchmarks.comparison import contenders
from tests.benchmarks.comparison.logs import Call, Message, read_log
from tests.benchmarks.comparison.scores import Score, has_broken_pair, size, tokens
from tests.support.checkers.builders import BUILDERS
from tests.support.core import prose

LINE = "total = sum(line.unit_price for line in cart.lines)"
TASK = Message("user", "Fix the totals.")


def call(call_id, **arguments):
    return Message("assistant", "", (Call(call_id, "bash", json.dumps(arguments)),))


def result(call_id, text="ok"):
    return Message("tool", text, answers=call_id)


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "openai-responses"])
def test_a_log_reads_the_same_in_every_dialect_with_each_result_after_its_call(dialect, tmp_path):
    say, path = BUILDERS[dialect], tmp_path / "log.json"
    reply = say.reply(calls=[("a", "bash", {"command": "ls"})])
    path.write_text(json.dumps([say.user(TASK.text), *reply, say.user("Quickly."), say.result("a", "ok")]))
    assert read_log(path) == [TASK, call("a", command="ls"), result("a"), Message("user", "Quickly.")]


def test_a_call_or_a_result_on_its_own_is_a_broken_pair():
    assert not has_broken_pair([TASK, call("a"), result("a"), TASK])
    for request in [call("a")], [result("a")], [call("a"), TASK, result("a")], [call("a"), result("a"), result("a")]:
        assert has_broken_pair(request)


def test_only_the_start_that_the_last_request_had_too_is_cheap():
    score, first = Score(1000), [TASK, call("a"), result("a")]
    score.add_request(first, call("b"))
    score.add_request([TASK, call("b"), result("a")], call("c"))
    fresh = size(first) + size([call("b"), result("a")])
    assert score.totals["cost"] == pytest.approx(1.25 * fresh + 0.1 * tokens(TASK))


def test_what_the_next_call_quotes_from_the_history_is_missed_once_it_has_left():
    history, score = [TASK, call("a"), result("a", f"  12\t{LINE}")], Score(size([TASK]))
    score.add_history(history)
    edit = call("b", old=LINE, new=f"{LINE} + shipping_fee")
    score.add_request(history, edit)
    score.add_request([Message("user", "Go.")], edit)
    expected = {"lines_needed": 2, "lines_missing": 1, "without_task": 1, "too_large": 1}
    assert expected.items() <= score.totals.items()
    assert score.totals["names_needed"] == 2 * score.totals["names_missing"] > 0


@pytest.mark.parametrize("contender", [contenders.sidecar, contenders.keep_user_text])
def test_a_contender_summarizes_a_long_log_with_an_interrupted_call(contender):
    log = [TASK, call("lost"), Message("user", "Try the cart.")]
    for number in range(20):
        log += [call(f"c{number}")._replace(text=prose(500)), result(f"c{number}")]
    totals = contenders.replay(contender, log, window=8000, summary_tokens=200)
    assert totals["requests"] == 21 and totals["summaries"] in (1, 2, 3)
    assert totals["too_large"] == totals["broken"] == totals["without_task"] == 0
