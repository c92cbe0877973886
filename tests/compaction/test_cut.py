import pytest

from sidecar.compaction.cut import before_tail
from sidecar.history import events as ev
from sidecar.history import ranges
from tests.support.checkers import DIALECTS
from tests.support.core import Host, prose

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


@every_dialect
@pytest.mark.parametrize("tail_tokens", range(0, 900, 100))
def test_a_call_and_its_parallel_results_stay_or_go_together(dialect, tail_tokens):
    host = Host(dialect)
    host.user("Fix the build.")
    ends = [host.round(*[prose(100)] * 3)[-1] for _ in range(10)]
    assert before_tail(host.draft(), tail_tokens, 2).covered[-1].id in ends[:-1]


@pytest.mark.parametrize(("keep_recent", "kept"), [(0, 0), (1, 2), (2, 2), (3, 4)])
def test_the_recent_messages_are_widened_to_whole_rounds(keep_recent, kept):
    host = Host()
    host.user("Fix the build.")
    for _ in range(5):
        host.round("done")
    assert before_tail(host.draft(), 0, keep_recent).index == 11 - kept


def test_a_round_whose_tools_are_running_is_not_cut():
    host = Host()
    host.user("Fix the build.")
    (result,) = host.round("done")
    host.reply(calls=["a"])
    host.user("Hurry.", steer=True)
    assert before_tail(host.draft(), 0, 1).covered[-1].id == result


def test_there_is_no_cut_that_removes_nothing():
    host = Host()
    host.user("Fix the build.")
    host.round("done")
    assert before_tail(host.draft(), 0, 2) is None


def test_no_cut_falls_between_reasoning_and_an_item_behind_a_steer():
    host = Host("openai-responses")
    host.user("Fix the build.")
    (result,) = host.round("done")
    host.reply("Looking.", thinking="A thought")
    host.user("Hurry.", steer=True)
    host.round("done")
    assert before_tail(host.draft(), 0, 2).covered[-1].id == result


def test_a_steer_beside_results_is_held_without_them_until_its_turn_is_over():
    host = Host("anthropic", 4000)
    host.user("Fix the build.")
    host.reply(calls=["a"])
    blocks = [*host.say.result("a", prose(500))["content"], host.say.text_part("Use make.")]
    (steer,) = host.append({"role": "user", "content": blocks})
    for _ in range(30):
        host.round(prose(300))
        host.prepare()
    assert len(host.logged(ev.Compacted)) > 1
    assert [item.text for entry in host.history.entries[:2] for item in entry.items] == ["Fix the build.", "Use make."]
    assert all(command.outcome == "ok" for command in host.history.ledger.commands)
    host.user("Something else.")
    host.round(prose(300))
    host.compact()
    assert sum(ranges.holds(summary.source_ids, steer) for summary in host.history.summaries) == 1


@every_dialect
def test_project_rules_given_along_the_way_appear_unchanged_and_once(dialect):
    host, rules = Host(dialect, 12_000), prose(2000, "Rules:")
    host.user("Fix the build.")
    host.user(rules, synthetic="project_instructions")
    for _ in range(40):
        host.round(prose(600))
        assert host.prepare().text.count(rules) == 1
    assert host.logged(ev.Compacted)
