"""The default pruning policy."""

import itertools

import pytest

from sidecar.compaction.plans import prefire_plan
from sidecar.history.events import Reduced
from tests.support.checkers import DIALECTS, extends
from tests.support.core import Host, prose


def loop(host, rounds, tokens, said=0):
    host.user("Fix the parser.")
    requests = [host.prepare()]
    for number in range(rounds):
        host.reply(prose(said), calls=[f"c{number}"])
        host.result(f"c{number}", f"{prose(tokens // 2)} found_name_{number} {prose(tokens // 2)}")
        requests.append(host.prepare())
    return requests


@pytest.mark.parametrize("dialect", DIALECTS)
def test_pruning_comes_in_rare_batches_and_between_them_the_prefix_is_stable(dialect):
    host = Host(dialect, window=128_000)
    requests = loop(host, 60, 2000)
    for before, after in itertools.pairwise(requests):
        assert after.rewrite or extends(dialect, before.messages, after.messages)
    assert 1 <= sum(request.rewrite is not None for request in requests) <= 3
    assert {event.strategy for event in host.logged(Reduced)} == {"prune"}


def test_a_stub_names_the_tool_its_size_and_its_id_and_the_ledger_takes_its_names():
    host = Host(window=128_000)
    request = loop(host, 40, 2000)[-1]
    stub = next(message["content"] for message in request.messages if message["role"] == "tool")
    assert stub == f"[bash result omitted ({host.original(3).tokens:,} tokens); recall_read item 3 has it.]"
    assert all(f"found_name_{number}" in request.text for number in range(40))


def test_a_batch_that_would_not_pay_for_the_cache_is_left_to_compaction():
    host = Host(window=128_000)
    assert not any(request.rewrite for request in loop(host, 40, 1000, said=1000))
    assert host.last.usage.used > 64_000


def test_a_huge_result_is_capped_on_arrival_without_a_rewrite():
    host = Host(window=64_000, max_result_percent=20)
    request = loop(host, 1, 400_000)[-1]
    assert request.rewrite is None and 6400 < request.usage.used < 13_000
    assert "recall_read item 3" in request.text


def test_a_pinned_result_is_never_pruned():
    host = Host(window=128_000)
    host.user("Remember this.")
    host.pin(host.round(text := prose(2000, "pinned"))[0])
    assert text in [message["content"] for message in loop(host, 40, 2000)[-1].messages]
    assert host.logged(Reduced)


@pytest.mark.parametrize(("command", "whole"), [("cat a.py", 4), ("make", 3)])
def test_a_compaction_prunes_what_follows_an_early_summary_and_spares_files_longest(command, whole):
    host = Host(window=64_000, prune_gain_percent=100, tail_percent=12, trigger_percent=70)
    loop(host, 8, 2000)
    host.answer(prefire_plan(host.draft()))
    texts = [prose(2000, f"later_name_{number}") for number in range(15)]
    for text in texts:
        host.reply(calls=[("c", "bash", {"command": command})])
        host.result("c", text)
    request = host.prepare(None)
    assert host.history.summaries[0].summarizer == "scripted"
    assert [text in request.text for text in texts] == [False] * (15 - whole) + [True] * whole
    assert all(f"later_name_{number}" in request.text for number in range(15))


@pytest.mark.parametrize("call", [("Read", {"file_path": "a.py"}), ("shell", {"command": "sed -n '1,900p' a.py"})])
@pytest.mark.parametrize(("tokens", "is_whole"), [(10_000, True), (20_000, False)])
def test_a_file_that_fits_half_the_window_arrives_whole_and_older_history_goes_first(call, tokens, is_whole):
    host = Host(window=32_000)
    loop(host, 8, 1000, said=1000)
    host.reply(calls=[("read", *call)])
    host.result("read", text := prose(tokens))
    assert (text in host.prepare().text) == is_whole
    assert host.history.compactions == is_whole
