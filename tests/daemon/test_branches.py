"""Rewind, fork, drop and redact, across compactions and while a summary is being written."""

import re
from pathlib import Path

import pytest

from tests.support.host import SUMMARY, TASK, Summarizer, files_holding, prose, text_of

SECRET = "hunter2-Zq81xKp0vv73Lm"


def with_turns(chat, turns):
    """Returns the request as it stood before each new turn. Turn n reads a file that names FACT-n."""
    before = {}
    for turn in range(2, turns + 1):
        before[turn] = chat.prepare()["messages"]
        chat.say(f"Turn {turn}.")
        chat.work(3000, f"It names FACT-{turn:03}.")
    return before


def named_paths(chat):
    return [Path(path) for path in re.findall(r"/[^ ]*INDEX\.md", chat.sent())]


def test_a_rewind_restores_the_request_across_any_number_of_compactions_and_can_be_undone(daemon):
    chat = daemon.chat()
    before = with_turns(chat, 20)
    newest, segments = chat.prepare(), chat.segments()
    assert len(segments) > 2
    for turn in (19, 12, 3):
        revision = chat.call("session/rewind", toTurn=turn)["revision"]
        request = chat.prepare()
        assert (request["messages"], request["rewrite"]["reason"]) == (before[turn], "rewind")
        assert chat.hears("session/changed", revision=revision)["fromItem"] == len(chat.transcript()) + 1
        assert chat.found(f"FACT-{turn - 1:03}") and not chat.found(f"FACT-{turn:03}")
        assert not files_holding(daemon.folder(chat) / "compaction", f"FACT-{turn:03}")
    assert not chat.segments()
    assert chat.say("Another way.") == 59

    chat.call("session/rewind", toRevision=newest["revision"])
    assert (chat.prepare()["messages"], chat.segments()) == (newest["messages"], segments)
    assert not chat.found("Another way")


@pytest.mark.parametrize("when", ["committed", "noted", "running"])
def test_after_a_rewind_nothing_drawn_from_later_messages_remains(daemon, when):
    chat = daemon.chat(model := Summarizer("The agent found FACT-004.", SUMMARY, held=when == "running"))
    original = with_turns(chat, 6)[3]
    model.call(1)
    if when != "running":
        chat.settle()
    if when == "committed":
        chat.fill(80)
        assert "The agent found" in chat.sent()
    chat.call("session/rewind", toTurn=3)
    assert chat.course()[-1][0] == ("completed" if when == "committed" else "cancelled")
    model.release()
    assert chat.prepare()["messages"] == original
    chat.fill(100)
    sent = chat.sent()
    assert SUMMARY in sent and "FACT-004" not in sent


def test_a_rewind_ends_a_manual_compaction_of_what_it_takes_away(daemon):
    chat = daemon.chat(Summarizer(held=True))
    original = with_turns(chat, 5)[3]
    waiting = chat.start("context/compact")
    chat.call("session/rewind", toTurn=3)
    assert chat.wire.result(waiting)["status"] == "cancelled"
    assert chat.prepare()["messages"] == original


def test_a_rewind_of_the_tail_alone_lets_the_summary_go_on(daemon):
    chat = daemon.chat(model := Summarizer(held=True))
    chat.fill(72)
    chat.call("session/rewind", beforeItem=chat.say("A slip of the hand."))
    model.release()
    chat.fill(100)
    assert SUMMARY in chat.sent()
    assert not chat.compactions(status="cancelled")


def test_a_fork_is_as_small_as_its_origin_is_independent_and_outlives_it(daemon):
    origin = daemon.chat()
    with_turns(origin, 12)
    used = origin.prepare()["usage"]["used"]
    fork = origin.fork()
    assert fork.prepare()["usage"]["used"] == pytest.approx(used, rel=0.05)
    assert fork.status()["forkedFrom"] == origin.id
    origin.say("Said to the origin.")
    fork.say("Said to the fork.")
    assert not origin.found("Said fork") and not fork.found("Said origin")
    origin.call("session/delete")
    assert fork.found("FACT-002") == [4]
    assert "FACT-002" in fork.call("segment/read", number=1)["text"]
    assert named_paths(fork) == [daemon.folder(fork) / "compaction" / "INDEX.md"]
    assert named_paths(fork)[0].is_file()


def test_a_fork_at_a_turn_holds_what_came_before_it(daemon):
    origin = daemon.chat(compactionMode="summary")
    before = with_turns(origin, 12)
    newest = origin.prepare()
    for turn in (3, 10):
        assert origin.fork(toTurn=turn).prepare()["messages"] == before[turn]
    assert origin.prepare()["messages"] == newest["messages"]


def test_a_fork_that_is_rewound_points_at_its_own_files(daemon):
    origin = daemon.chat()
    with_turns(origin, 12)
    fork = origin.fork()
    fork.call("session/rewind", toTurn=11)
    assert named_paths(fork) == [daemon.folder(fork) / "compaction" / "INDEX.md"]


def test_a_fork_during_a_summary_leaves_that_summary_to_its_origin(daemon):
    origin = daemon.chat(model := Summarizer(held=True))
    origin.fill(50)
    waiting = origin.start("context/compact")
    fork = origin.fork()
    model.release()
    assert origin.wire.result(waiting)["status"] == "completed"
    assert fork.prepare()["messages"] == origin.transcript()


@pytest.mark.parametrize("method", ["session/delete", "session/close"])
def test_a_summary_ends_with_its_session(daemon, method):
    chat = daemon.chat(model := Summarizer(held=True))
    chat.fill(72)
    model.call(1)
    chat.call(method)
    chat.wire.notification("$/cancelRequest")
    assert daemon.folder(chat).exists() == (method == "session/close")


def test_a_dropped_item_leaves_the_ledger_and_the_agents_recall_but_not_the_transcript(daemon):
    chat = daemon.chat()
    wrong = chat.say("Deploy to OKAPI-5512.")
    chat.say("Carry on.")
    chat.fill(50)
    chat.compact()
    assert "OKAPI-5512" in chat.sent()
    chat.call("session/drop", itemIds=[wrong])
    recalled = chat.call("recall/call", name="recall_search", arguments={"query": "Deploy"})["text"]
    assert "OKAPI-5512" not in chat.sent() + recalled
    assert not files_holding(daemon.folder(chat) / "compaction", "OKAPI-5512")
    assert "OKAPI-5512" in text_of(chat.transcript())


def test_after_a_redaction_no_file_of_the_session_holds_the_text(daemon):
    chat = daemon.chat(Summarizer(f"The password is {SECRET}."))
    chat.call("session/rewind", beforeItem=chat.say(f"An abandoned branch has {SECRET}."))
    chat.say(f"Log in with {SECRET}.", info=[{"meta": {"pasted": SECRET}}])
    chat.call("session/pin", text=f"Remember {SECRET}.")
    chat.work(text=f"PASSWORD={SECRET}")
    chat.fill(50)
    chat.compact()
    assert SECRET in chat.sent(system=f"Use {SECRET}.") and chat.found(SECRET)
    fork = chat.fork()

    result = chat.call("session/redact", text=SECRET)
    assert (result["count"], result["forks"]) == (3, [fork.id])
    chat.hears("session/changed", kind="redact", fromItem=1)
    request = chat.prepare()
    assert request["rewrite"]["reason"] == "redact" and "[redacted]" in text_of(request)
    assert not chat.found(SECRET)
    assert SECRET not in text_of([request, chat.status(), chat.transcript(), chat.call("segment/read", number=1)])
    chat.call("session/rewind", toRevision=3)
    assert "An abandoned branch has [redacted]." in chat.sent()
    chat.call("session/close")
    assert not files_holding(daemon.folder(chat), "Zq81xKp0") + files_holding(daemon.folder(chat), "zq81xkp0")


@pytest.mark.parametrize("held", [True, False])
def test_a_summary_under_way_cannot_bring_a_redacted_text_back(daemon, held):
    chat = daemon.chat(model := Summarizer(f"The password is {SECRET}.", held=held))
    chat.work(text=f"PASSWORD={SECRET}")
    chat.fill(72)
    model.call(1)
    if not held:
        chat.settle()
    chat.call("session/redact", text=SECRET)
    model.release()
    chat.fill(100)
    assert SECRET not in chat.sent() + text_of(model.calls[1:])
    assert not files_holding(daemon.folder(chat), SECRET)


def test_a_segment_begun_ahead_cannot_bring_a_redacted_text_back(daemon):
    chat = daemon.chat()
    chat.work(text=f"PASSWORD={SECRET}")
    for percent in range(50, 80, 3):
        chat.fill(percent)
        chat.prepare()
    assert not chat.segments()
    chat.call("session/redact", text=SECRET)
    chat.fill(100)
    chat.prepare()
    assert "PASSWORD=[redacted]" in chat.call("segment/read", number=1)["text"]
    assert not files_holding(daemon.folder(chat), SECRET)


def test_a_redaction_takes_the_piece_that_an_excerpt_kept(daemon):
    chat = daemon.chat(pruning="stable")
    long_secret = "".join(f"k{number:05}Z" for number in range(6000))
    chat.work(0, f"{prose(100)} {long_secret} {prose(100)}")
    assert long_secret[:50] in chat.sent() and long_secret not in chat.sent()
    chat.call("session/redact", text=long_secret)
    assert not re.search(r"k\d{5}Zk", chat.sent())
    assert not files_holding(daemon.folder(chat), long_secret[:20]) + files_holding(
        daemon.folder(chat), long_secret[-20:]
    )


def test_redacting_a_text_that_is_nowhere_changes_nothing(daemon):
    chat = daemon.chat()
    revision = chat.status()["revision"]
    assert chat.call("session/redact", text=SECRET) == {"revision": revision, "count": 0, "forks": []}
    assert TASK in chat.sent()
