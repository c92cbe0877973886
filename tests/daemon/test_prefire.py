"""Summaries that nobody waits for: pass 1, its note, pass 2 and the single pass."""

import pytest

from tests.support.checkers import DIALECTS, check, extends
from tests.support.host import SUMMARY, TASK, WINDOW, Chat, Daemon, Summarizer, prose, text_of

NOTE = "The first pass found that the agent had been reading."


def noted(daemon, model, **options):
    """A session between the prefire and the trigger, whose pass 1 has ended."""
    chat = daemon.chat(model, **options)
    chat.fill(72)
    chat.settle()
    return chat


def test_pass_1_starts_ten_points_before_the_trigger_and_changes_no_request(daemon):
    chat = daemon.chat(model := Summarizer(NOTE, held=True))
    chat.fill(66)
    before = chat.prepare()
    assert not chat.compactions()
    chat.fill(70)
    assert chat.status()["compacting"]["status"] == chat.told("session/usage")[-1]["compacting"] == "prefire"
    model.release()
    chat.settle()
    after = chat.prepare()
    assert extends(chat.dialect, before["messages"], after["messages"])
    assert NOTE not in text_of(after)
    assert "compacting" not in chat.told("session/usage")[-1]


def test_no_request_waits_for_a_model_until_the_budget_is_full(daemon):
    chat = daemon.chat(model := Summarizer(held=True))
    for percent in range(70, 97, 3):
        chat.fill(percent)
        assert chat.prepare()["usage"]["used"] > WINDOW * percent / 100
    chat.fill(100)
    waiting = chat.start("context/prepare")
    chat.say("One more thing.")
    chat.say("And another.")
    model.release()
    sent = text_of(chat.checked(chat.wire.result(waiting)))
    assert SUMMARY in sent
    assert (sent.count("One more thing."), sent.count("And another.")) == (1, 1)
    assert sent.index("One more thing.") < sent.index("And another.")
    assert len(model.calls) == 1


def test_auto_commits_the_note_with_no_further_call(daemon):
    chat = noted(daemon, model := Summarizer(NOTE), twoPass="auto")
    chat.fill(80)
    assert NOTE in chat.sent()
    assert len(model.calls) == 1
    assert chat.course() == [("prefire", "pass1"), ("in_progress", "pass1"), ("completed", "pass1")]
    assert len({each["compactionId"] for each in chat.compactions()}) == 1


@pytest.mark.parametrize(("two_pass", "percent"), [("always", 90), ("auto", 140)])
def test_pass_2_sends_only_the_note_and_what_came_since(daemon, two_pass, percent):
    chat = daemon.chat(model := Summarizer(NOTE, SUMMARY), twoPass=two_pass)
    chat.work(text="An early detail.")
    chat.fill(72)
    chat.settle()
    chat.work(text="A later detail.")
    chat.fill(percent)
    chat.prepare()
    chat.settle()
    sent, asked = chat.sent(), text_of(model.call(2))
    assert NOTE in asked and "A later detail." in asked and "An early detail." not in asked
    assert SUMMARY in sent and NOTE not in sent
    assert chat.course() == [("prefire", "pass1"), ("in_progress", "pass2"), ("completed", "pass2")]
    assert len({each["compactionId"] for each in chat.compactions()}) == 1


def test_a_single_pass_does_the_work_when_pass_2_fails(daemon):
    chat = noted(daemon, Summarizer(NOTE, "", "", "", SUMMARY), twoPass="always")
    chat.fill(100)
    assert SUMMARY in chat.sent()
    assert chat.course()[1:] == [("in_progress", "pass2"), ("in_progress", "single"), ("completed", "single")]
    assert len({each["compactionId"] for each in chat.compactions()}) == 1


def test_off_starts_nothing_ahead_and_runs_one_pass_in_the_background(daemon):
    chat = noted(daemon, model := Summarizer(held=True), twoPass="off")
    chat.prepare()
    assert not chat.compactions()
    chat.fill(80)
    assert SUMMARY not in chat.sent()
    model.release()
    chat.settle()
    assert SUMMARY in chat.sent()
    assert chat.course() == [("in_progress", "single"), ("completed", "single")]


def test_a_manual_compaction_joins_a_running_pass_1_and_passes_on_its_instructions(daemon):
    chat = daemon.chat(model := Summarizer(NOTE, SUMMARY, held=True))
    chat.fill(72)
    waiting = chat.start("context/compact", instructions="Dwell on the parser.")
    assert chat.status()["compacting"]["strategy"] == "pass1"
    model.release()
    record = chat.wire.result(waiting)
    assert (record["trigger"], record["strategy"], record["summary"]["text"]) == ("manual", "pass2", SUMMARY)
    assert ["Dwell on the parser." in text_of(call) for call in model.calls] == [False, True]


def test_a_history_too_short_to_split_leaves_no_note(daemon):
    chat = daemon.chat(Summarizer(), task=prose(int(WINDOW * 0.75)))
    chat.work(50)
    chat.prepare()
    assert not chat.compactions()


@pytest.mark.parametrize(("answers", "calls"), [([RuntimeError("Overloaded")], 1), (["", " ", "\n"], 3)])
def test_a_failed_pass_1_leaves_no_note_backs_off_and_a_single_pass_follows(daemon, answers, calls):
    chat = noted(daemon, model := Summarizer(*answers, SUMMARY))
    assert chat.course() == [("prefire", "pass1"), ("failed", "pass1")]
    chat.work(50)
    chat.prepare()
    assert "compacting" not in chat.status()
    assert len(model.calls) == calls
    chat.fill(100)
    assert SUMMARY in chat.sent()
    assert chat.course()[-1] == ("completed", "single")


def test_a_note_survives_a_restart(own_daemon):
    chat = noted(own_daemon, Summarizer(NOTE))
    own_daemon.restart()
    chat = chat.seen_from(own_daemon.window(model := Summarizer()))
    chat.fill(80)
    assert NOTE in chat.sent()
    assert not model.calls


@pytest.mark.parametrize("held", [False, True])
def test_a_drop_voids_the_note_whether_written_or_not(daemon, held):
    chat = daemon.chat(model := Summarizer(NOTE, SUMMARY, held=held))
    unwanted = chat.work(50, "A wrong lead.")
    chat.fill(72)
    model.call(1)
    if not held:
        chat.settle()
    chat.call("session/drop", itemIds=[unwanted])
    assert chat.course()[-1] == ("cancelled", "pass1")
    model.release()
    chat.fill(100)
    sent = chat.sent()
    assert SUMMARY in sent and NOTE not in sent
    assert "A wrong lead." not in text_of([sent, model.calls[1:]])


def test_calls_in_flight_are_capped_across_sessions(home):
    with Daemon(home, "[daemon]\nmax_summary_calls = 2") as daemon:
        wire = daemon.window(model := Summarizer(held=True))
        chats = [Chat.create(wire) for _ in range(5)]
        for chat in chats:
            chat.fill(78)
        model.call(2)
        assert [chat.status()["compacting"]["status"] for chat in chats] == ["prefire"] * 5
        assert len(model.calls) == 2
        model.release()
        for chat in chats:
            chat.settle()
        assert len(model.calls) == 5


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_summary_call_repeats_the_sessions_request(daemon, dialect):
    chat = daemon.chat(model := Summarizer(), dialect=dialect)
    chat.fill(60)
    tools = chat.call("recall/tools")["tools"]
    request = chat.prepare(system="Be brief.", tools=tools, settings={"temperature": 0.2})
    chat.compact()
    [call] = model.calls
    check(dialect, call["messages"], call.get("system"), call["tools"])
    assert (call["model"], call["settings"], call.get("system")) == (
        "test-model",
        {"temperature": 0.2},
        request.get("system"),
    )
    assert [text_of(tool).count("recall_") > 0 for tool in call["tools"]] == [True] * len(tools)
    assert len(call["messages"]) > len(request["messages"]) * 0.7
    assert extends(dialect, call["messages"][:-1], request["messages"])


@pytest.mark.parametrize("switch", [False, True])
def test_a_smaller_window_gets_the_history_in_pieces(daemon, switch):
    chat = daemon.chat(model := Summarizer(), model="test-model" if switch else "narrow")
    chat.fill(60)
    if switch:
        chat.call("session/open", model={"name": "small", "contextWindow": 6000, "maxOutputTokens": 0})
    else:
        chat.compact()
    assert SUMMARY in chat.sent()
    assert len(model.calls) > 1
    assert all(text_of(call["messages"]).count(" ") + call["maxOutputTokens"] <= 6000 for call in model.calls)


def test_after_twelve_compactions_the_beginning_is_still_within_reach(daemon):
    text = "The agent is looking into INC-42.\n\nOpen questions:\n- Is INC-42 a regression?"
    chat = daemon.chat(Summarizer(text))
    chat.say("Never touch migrations/.")
    steps = [chat.work(text=f"Step {word} gave EV-{number}.") for word, number in (("one", 7001), ("two", 7002))]
    while chat.status()["compactions"] < 12:
        chat.work(2000)
        sent = chat.sent()
        assert TASK in sent and "Never touch migrations/." in sent
        assert len(chat.status()["summaries"]) <= 3
    assert chat.found("EV-7001") + chat.found("EV-7002") == steps
    read = chat.call("recall/call", name="recall_segment", arguments={"number": 1})["text"]
    assert "EV-7001" in read

    merged, *_, newest = summaries = chat.status()["summaries"]
    assert merged["level"] > 1 == newest["level"] and len(merged["children"]) == 3
    assert merged["sourceIds"][0][0] <= steps[0] < newest["sourceIds"][-1][0]
    assert {(each["summarizer"], bool(each["promptVersion"])) for each in summaries} == {("client", True)}


def test_a_summary_ties_its_facts_and_questions_to_their_items(daemon):
    chat = daemon.chat(Summarizer("The check EV-7001 failed.\n\nOpen questions:\n- Is EV-7001 flaky?"))
    source = chat.work(text="Check EV-7001 failed.")
    chat.fill(40)
    summary = chat.compact()["summary"]
    for kind in ("knownFacts", "openQuestions", "evidenceIds"):
        assert [fact["itemIds"] for fact in summary[kind] if "EV-7001" in fact["text"]] == [[source]], kind


def test_a_summary_for_expected_tokens_is_committed_without_announcing_them_again(daemon):
    chat = daemon.chat(Summarizer())
    chat.fill(45)
    chat.prepare(expectTokens=WINDOW // 2)
    chat.settle()
    assert SUMMARY in chat.sent()
    assert (chat.compactions()[-1]["status"], chat.compactions()[-1]["trigger"]) == ("completed", "event")


def test_pass_2_is_shown_the_users_message_and_the_tail(daemon):
    chat = noted(daemon, model := Summarizer(NOTE, SUMMARY), twoPass="always")
    chat.fill(85)
    chat.work(text="The newest detail.")
    chat.prepare()
    asked = model.call(2)["messages"][0]["content"]
    assert f"<task>\n{TASK}\n</task>" in asked
    assert "The newest detail." in asked.partition("<tail>\n")[2].partition("</tail>")[0]
