"""A request that waits for a model: progress, cancellation, deadlines, and hosts that hang or leave."""

import pytest

from tests.support.host import SUMMARY, TASK, Summarizer, prose, refused, until

LATE = "This answer came too late."


def waiting_for(chat, model, method, **params):
    request_id = chat.start(method, **params)
    model.call(1)
    return request_id


def hang_up(chat):
    chat.wire.process.kill()
    chat.wire.close()


def test_progress_begins_reports_each_step_and_ends(daemon):
    chat = daemon.chat(Summarizer("", SUMMARY))
    chat.fill(50)
    chat.compact(workDoneToken="mine")
    values = [each["value"] for each in chat.wire.notifications("$/progress") if each["token"] == "mine"]
    assert [value["kind"] for value in values] == ["begin", "report", "report", "end"]
    assert "rejected" in values[2]["message"]


def test_one_request_is_one_piece_of_progress_however_many_passes_it_waits_for(daemon):
    chat = daemon.chat(model := Summarizer(held=True))
    chat.fill(72)
    waiting = waiting_for(chat, model, "context/compact", workDoneToken="mine")
    chat.wire.notification("$/progress")
    model.release()
    chat.wire.result(waiting)
    kinds = [each["value"]["kind"] for each in chat.wire.notifications("$/progress")]
    assert kinds == ["begin", "report", "report", "end"]


@pytest.mark.parametrize(("method", "percent"), [("context/compact", 50), ("context/prepare", 100)])
def test_after_a_cancellation_the_late_answer_is_ignored_and_a_new_compaction_can_start(daemon, method, percent):
    chat = daemon.chat(model := Summarizer(LATE, SUMMARY, held=True), twoPass="off")
    chat.fill(percent)
    before = chat.call("context/preview")
    waiting = waiting_for(chat, model, method)
    chat.cancel(waiting)
    refused("cancelled", chat.wire.result, waiting)
    chat.hears("session/compaction", status="cancelled")
    chat.wire.notification("$/cancelRequest")
    model.release()
    assert chat.call("context/preview") == before
    assert chat.compact()["summary"]["text"] == SUMMARY


def test_a_cancellation_at_any_moment_leaves_no_job_behind(daemon):
    chat = daemon.chat(Summarizer(held=True), window=400_000)
    chat.fill(50)
    for round_trips in range(6):
        waiting = chat.start("context/compact")
        for _ in range(round_trips):
            chat.wire.call("session/list", {"workspace": "none"})
        chat.cancel(waiting)
        refused("cancelled", chat.wire.result, waiting)
        assert "compacting" not in chat.status()
    assert len(chat.compactions(status="in_progress")) == len(chat.compactions(status="cancelled"))


def test_a_change_that_has_begun_is_finished_and_acknowledged_despite_a_cancellation(daemon):
    chat = daemon.chat(window=10_000_000)
    begun = chat.start("session/append", messages=[chat.build.user(prose(100))] * 1000)
    queued = chat.start("session/append", messages=[chat.build.user("Queued.")])
    chat.wire.call("session/list", {"workspace": "none"})
    chat.cancel(queued)
    chat.cancel(begun)
    assert len(chat.wire.result(begun)["itemIds"]) == 1000
    reply = chat.wire.wait_for(lambda message: message.get("id") == queued)
    assert chat.status()["items"] == 1001 + ("result" in reply)


def test_a_summary_goes_on_for_the_request_that_is_still_waiting(daemon):
    chat = daemon.chat(model := Summarizer(held=True), twoPass="off")
    chat.fill(100)
    first, second = waiting_for(chat, model, "context/prepare"), chat.start("context/prepare")
    chat.status()
    chat.cancel(first)
    refused("cancelled", chat.wire.result, first)
    model.release()
    chat.checked(chat.wire.result(second))
    assert chat.course() == [("in_progress", "single"), ("completed", "single")]


def test_at_its_deadline_a_request_goes_on_without_the_model(daemon):
    chat = daemon.chat(Summarizer(LATE, held=True), twoPass="off")
    chat.fill(100)
    assert TASK in chat.sent(deadlineMs=50)
    assert chat.course() == [("in_progress", "single"), ("completed", "extractive")]
    assert "deadline" in chat.compactions()[-1]["reason"]
    assert "compacting" not in chat.status()


@pytest.mark.parametrize("choice", ["degrade", "wait"])
def test_at_its_deadline_ask_leaves_the_choice_to_the_user(daemon, choice):
    chat = daemon.chat(model := Summarizer(held=True), twoPass="off", onFailure="ask")
    chat.fill(100)
    refused("needsUserDecision", chat.prepare, deadlineMs=0)
    if choice == "degrade":
        assert chat.compact(onFailure="degrade")["strategy"] == "extractive"
    model.release()
    assert (SUMMARY in chat.sent()) == (choice == "wait")


def test_a_host_that_hangs_is_a_failure_like_any_other(daemon):
    chat = daemon.chat(Summarizer(held=True), model="impatient", twoPass="off")
    chat.fill(100)
    assert TASK in chat.sent()
    assert "timed out" in chat.compactions(status="failed")[0]["reason"]
    chat.wire.notification("$/cancelRequest")


def test_a_host_that_leaves_is_a_failure_like_any_other(daemon):
    chat = daemon.chat()
    leaver = chat.seen_from(daemon.window(model := Summarizer(held=True)))
    chat.fill(50)
    waiting = waiting_for(chat, model, "context/compact")
    hang_up(leaver)
    assert chat.wire.result(waiting)["strategy"] == "extractive"
    assert chat.compactions(status="failed")


def test_the_window_that_last_prepared_is_asked_first(daemon):
    first = daemon.chat(idle := Summarizer())
    second = first.seen_from(daemon.window(active := Summarizer()))
    second.prepare()
    first.fill(50)
    first.compact()
    assert (len(idle.calls), len(active.calls)) == (0, 1)


def test_a_summary_moves_to_another_window_when_the_first_leaves(daemon):
    leaver = daemon.chat(model := Summarizer(LATE, held=True))
    stayer = leaver.seen_from(daemon.window(Summarizer()))
    leaver.fill(100)
    waiting_for(leaver, model, "context/prepare")
    hang_up(leaver)
    stayer.settle()
    assert SUMMARY in stayer.sent()
    assert stayer.course() == [("prefire", "pass1"), ("in_progress", "pass1"), ("completed", "pass1")]


def test_a_summary_that_is_due_outlives_the_window_that_waited_for_it(daemon):
    stayer = daemon.chat(model := Summarizer(held=True), twoPass="off")
    leaver = stayer.seen_from(daemon.window())
    stayer.fill(100)
    leaver.call("turn/begin")
    waiting_for(leaver, model, "context/prepare")
    hang_up(leaver)
    stayer.hears("session/changed", kind="turn", turnHeld=False)
    model.release()
    assert SUMMARY in stayer.sent()
    assert len(model.calls) == 1


def test_a_manual_compaction_ends_with_the_window_that_asked_for_it(daemon):
    stayer = daemon.chat(model := Summarizer(held=True))
    leaver = stayer.seen_from(daemon.window())
    stayer.fill(50)
    waiting_for(leaver, model, "context/compact")
    hang_up(leaver)
    until(lambda: stayer.compactions(status="cancelled"))
    assert stayer.status()["compactions"] == 0


def test_a_whole_array_that_waits_is_announced_at_its_own_size(daemon):
    chat = daemon.chat(Summarizer(), task=None)
    turns = [[chat.build.user(f"Step {number}."), *chat.build.reply(prose(1000))] for number in range(25)]
    assert SUMMARY in chat.sent(messages=[*(each for turn in turns for each in turn), chat.build.user(TASK)])
    started, done = chat.compactions()
    assert started["before"] == done["before"] > 25_000
