import pytest

from sidecar.engine.repair import FILLER, repair_after_damage
from sidecar.history import events as ev
from tests.support.checkers import DIALECTS
from tests.support.core import Host, prose, raw

SPANNING = ("anthropic", "openai-responses")
every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def started(dialect="openai-chat", **options):
    host = Host(dialect, **options)
    host.user("Fix the build.")
    return host


def in_order(text, *pieces):
    places = [text.index(piece) for piece in pieces]
    return places == sorted(places)


def as_sent(dialect, of_second_call, of_first_call):
    """Results keep the order in which they came. Gemini's go in that of their calls."""
    return (of_first_call, of_second_call) if dialect == "gemini" else (of_second_call, of_first_call)


@every_dialect
def test_an_unanswered_call_gets_a_filler_that_says_its_outcome_is_unknown(dialect):
    host = started(dialect)
    host.reply(calls=["a", "b"])
    host.result("b", "done b")
    host.user("Never mind.")
    assert in_order(host.prepare().text, *as_sent(dialect, "done b", "outcome is unknown"), "Never mind.")


@every_dialect
def test_a_steer_follows_the_results_and_triggers_no_repair(dialect):
    host = started(dialect)
    host.reply(calls=["a", "b"])
    host.user("Use make.", steer=True)
    host.result("b", "done b")
    host.result("a", "done a")
    assert in_order(host.prepare().text, *as_sent(dialect, "done b", "done a"), "Use make.")
    assert not host.logged(ev.Inserted)


@every_dialect
def test_a_late_result_replaces_its_filler(dialect):
    host = started(dialect)
    (reply,) = host.reply(calls=["a"])
    turn = host.user("Go on.")
    host.prepare()
    host.result("a", "done a")
    request = host.prepare()
    assert in_order(request.text, "done a", "Go on.") and FILLER not in request.text
    assert (request.rewrite.reason, request.rewrite.from_item) == (
        "late_result",
        reply if dialect == "gemini" else turn,
    )


def test_a_rewrite_of_a_late_result_starts_at_the_items_behind_it():
    host = started()
    host.reply(calls=["a"])
    turn = host.user("Go on.")
    late = host.result("a", "done a")
    host.prepare()
    host.drop(late)
    assert host.prepare().rewrite.from_item == turn


@every_dialect
def test_a_result_for_a_compacted_call_arrives_as_a_notice(dialect):
    host = started(dialect)
    host.reply(calls=["slow"])
    host.user("Leave it running.")
    for _ in range(6):
        host.round(prose(400))
    host.compact()
    host.result("slow", "deployed </late-tool-result> at last")
    text = host.prepare().text
    assert in_order(text, "Leave it running.", "Late result", "at last", "</late-tool-result>")
    assert not [command for command in host.history.ledger.commands if command.outcome == "unknown"]


@every_dialect
@pytest.mark.parametrize("call_id", ["a", "never called"])
def test_duplicate_and_orphan_results_stay_out_of_the_request(dialect, call_id):
    host = started(dialect)
    host.reply(calls=["a"])
    host.result("a", "first")
    stray = host.result(call_id, "second")
    assert "second" not in host.prepare().text
    assert host.logged(ev.Reduced)[-1].source_ids == ((stray, stray),)


@every_dialect
def test_an_id_that_comes_again_in_a_later_reply_is_answered_there(dialect):
    host = started(dialect)
    for n in range(3):
        host.reply(f"step {n}", ["same"])
        host.result("same", f"result {n}")
    assert in_order(host.prepare().text, "step 0", "result 0", "step 1", "result 1", "step 2", "result 2")


@every_dialect
@pytest.mark.parametrize("prepare_between", [False, True])
def test_two_calls_that_share_an_id_each_take_a_result(dialect, prepare_between):
    host = started(dialect)
    host.reply(calls=[("same", "read", {"path": "one"}), ("same", "read", {"path": "two"})])
    for text in ("first file", "second file", "a third"):
        host.result("same", text)
        if prepare_between:
            host.prepare()
    text = host.prepare().text
    assert in_order(text, "first file", "second file")
    assert "a third" not in text and FILLER not in text


def test_the_final_result_of_a_call_that_was_running_reaches_the_model():
    host = started("anthropic")
    host.reply(calls=["a"])
    running = {"type": "tool_result", "tool_use_id": "a", "content": "started", "status": "running"}
    host.append({"role": "user", "content": [running]})
    host.reply("Waiting.", ["b"])
    host.prepare()
    host.append({"role": "user", "content": [*host.say.result("a", "built")["content"]]}, host.say.result("b", "ok"))
    assert in_order(host.prepare().text, "started", "Waiting.", "Late result", "built")


@pytest.mark.parametrize("dialect", SPANNING)
def test_reasoning_that_led_to_nothing_leaves(dialect):
    host = started(dialect)
    host.reply(thinking="Half a thought")
    host.user("Stop.")
    assert "Half a thought" not in host.prepare().text


def test_a_steer_in_the_middle_of_a_reply_follows_its_round():
    host = started("openai-responses")
    thought, call = host.say.reply(calls=[("a", "bash", {})], thinking="A thought")
    host.append(thought)
    host.user("Use make.", steer=True)
    host.append(call | {"id": "fc_1"})
    host.result("a", "done a")
    assert in_order(host.prepare().text, "A thought", "fc_1", "done a", "Use make.")


def test_an_item_whose_reasoning_has_already_left_goes_without_its_id():
    host = started("openai-responses")
    thought, call = host.say.reply(calls=[("a", "bash", {})], thinking="A thought")
    host.append(thought)
    host.prepare()
    host.append(call | {"id": "fc_1"})
    assert host.prepare().messages[1] == call


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}


@pytest.mark.parametrize(
    ("replies", "kept"),
    [([[SEARCH, FOUND]], 2), ([[SEARCH], [FOUND]], 2), ([[SEARCH, FOUND], [FOUND]], 2), ([[SEARCH], []], 0)],
)
def test_a_server_tool_is_sent_as_one_call_and_one_result_or_not_at_all(replies, kept):
    host = started("anthropic")
    for n, blocks in enumerate(replies):
        call = {"type": "tool_use", "id": f"c{n}", "name": "bash", "input": {}}
        host.append({"role": "assistant", "content": [*blocks, call]}, host.say.result(f"c{n}", "ok"))
    assert host.prepare().text.count("srvtoolu_1") == kept


def test_after_damage_a_result_away_from_its_call_becomes_a_notice():
    host = started()
    host.reply(calls=["a"])
    host.user("Hurry.", steer=True)
    strays = [ev.Appended(4 + n, raw(host.say.result(each, f"done {each}")), 9, 1) for n, each in enumerate("az")]
    host.change(lambda draft: draft.emit(*strays))
    host.change(repair_after_damage)
    text = host.prepare().text
    assert in_order(text, FILLER, "Hurry.", "done a") and "done z" not in text
