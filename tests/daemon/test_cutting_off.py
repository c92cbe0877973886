"""Slow or dead parts are cut off, and temporary settings end with their client."""

import pytest

from tests.support.host import SUMMARY, TASK, Chat, Daemon, Summarizer, model_of, refused, until

TERSE = {"SIDECAR_COMPACTION_MODE": "summary"}


def overflow(chat, **params):
    chat.fill(100)
    return chat.sent(**params)


def option(chat, name):
    return chat.status()["options"][name]


def test_a_summarizer_that_hangs_is_waited_for_once_and_the_user_is_told_once(daemon):
    chat = daemon.chat(model := Summarizer(held=True), model="impatient", twoPass="off")
    assert all(TASK in overflow(chat) for _ in range(3))
    assert len(model.calls) == 1
    (warning,) = chat.warnings()
    assert "timed out" in warning
    assert all("timed out" in each["fallback"] for each in chat.compactions(status="completed", strategy="extractive"))


def test_a_summarizer_that_keeps_missing_the_hosts_deadline_is_rested(home):
    with Daemon(home, "[summarizers.client]\ntimeout_s = 2") as daemon:
        chat = daemon.chat(model := Summarizer(held=True), twoPass="off")
        for _ in range(3):
            overflow(chat, deadlineMs=600)
        assert len(model.calls) <= 2
        assert "gave no summary" in chat.warnings()[0]


def test_with_ask_a_rested_summarizer_is_refused_at_once_and_a_success_ends_the_rest(daemon):
    chat = daemon.chat(model := Summarizer(held=True), model="impatient", twoPass="off", onFailure="ask")
    chat.fill(100)
    for _ in range(2):
        assert "timed out" in refused("needsUserDecision", chat.prepare).message
    assert len(model.calls) == 1
    model.release()
    assert "fallback" not in chat.compact()
    assert SUMMARY in overflow(chat)


def test_manual_compactions_stop_waiting_too(daemon):
    chat = daemon.chat(model := Summarizer(held=True), model="impatient", twoPass="off")
    for _ in range(3):
        chat.fill(50)
        assert "timed out" in chat.compact()["fallback"]
    assert len(model.calls) == 2


def test_another_model_starts_afresh(daemon):
    chat = daemon.chat(model := Summarizer(held=True), model="impatient", twoPass="off")
    overflow(chat)
    model.release()
    chat.call("session/open", model=model_of(20_000, "another"))
    assert SUMMARY in overflow(chat)


def test_dead_calls_to_one_window_hold_up_no_other(daemon):
    dead = daemon.window(model := Summarizer(held=True))
    for _ in range(4):
        Chat.create(dead).fill(78)
    model.call(4)
    assert SUMMARY in overflow(daemon.chat(Summarizer()))


@pytest.mark.parametrize("error", ["HTTP 401: no", "401 Unauthorized", "Error code: 401 - {}", "status code 401"])
def test_a_manual_compaction_says_that_it_fell_back_and_why(daemon, error):
    chat = daemon.chat(Summarizer(RuntimeError(error)))
    chat.fill(50)
    record = chat.compact()
    assert record["strategy"] == "extractive"
    assert "HTTP 401: check the key" in record["fallback"]


def test_a_compaction_that_was_meant_to_have_no_model_is_no_fallback(daemon):
    chat = daemon.chat()
    chat.fill(50)
    assert "fallback" not in chat.compact()


def test_an_environment_goes_with_its_client(daemon):
    first = Chat.create(daemon.window(env=TERSE))
    second = first.seen_from(daemon.window(env={"SIDECAR_COMPACTION_MODE": "transcript"}))
    third = first.seen_from(daemon.window())
    assert option(third, "compactionMode") == "summary"
    first.wire.close()
    assert option(third, "compactionMode") == "transcript"
    second.call("session/close")
    assert option(third, "compactionMode") == "segments"


def test_a_client_with_a_bad_variable_cannot_leave_it_to_the_others(daemon):
    chat = daemon.chat()
    refused("invalidParams", chat.seen_from, daemon.window(env={"SIDECAR_PRUNING": "sometimes"}))


def test_an_extractive_lease_ends_when_its_client_is_killed(daemon):
    chat = Chat.create(daemon.window(Summarizer(), env={"SIDECAR_SUMMARIZER": "client"}))
    importer = chat.seen_from(daemon.window())
    importer.call("turn/begin", extractive=True)
    assert option(chat, "summarizer") == "extractive"
    importer.wire.process.kill()
    until(lambda: option(chat, "summarizer") == "client")
    assert SUMMARY in overflow(chat)
