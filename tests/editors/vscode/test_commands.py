"""The commands that change a session."""

import json
import socket
from contextlib import suppress

import pytest
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from tests.agents.provider import Provider
from tests.editors.vscode.agent import SUMMARY, Session, turn, turns
from tests.support.vscode import EDITOR_TEST, eventually, press

pytestmark = EDITOR_TEST


def compact(window, instructions=""):
    window.command("sidecar.compact", wait=False)
    window.type("Compact", instructions)


def test_compact_passes_instructions_and_offers_the_segment(window, session, model):
    with model.held():
        compact(window, "Keep the back-off figures")
        expect(window.status).to_contain_text("compacting")
    press(window.notification("Compacted from"), "Open Segment")
    window.document(SUMMARY)
    assert "Keep the back-off figures" in json.dumps(model.calls[0])
    expect(window.status).to_have_text(f"{session.title} · {session.percent()}")


def test_a_compaction_can_be_cancelled(window, session, model):
    with model.held():
        compact(window)
        expect(window.status).to_contain_text("compacting")
        press(window.notification("Compacting"), "Cancel")
        session.wire.notification("session/compaction", lambda step: step["status"] == "cancelled")
    expect(window.status).not_to_contain_text("compacting")
    assert session("segment/list")["segments"] == []


def test_a_failed_summary_is_put_to_the_user(window, session, model):
    session("session/open", options={"onFailure": "ask"})
    model.text = ""
    compact(window)
    expect(window.dialog).to_contain_text("Nothing is lost")
    asked = len(model.calls)
    press(window.dialog, "Ask the model again")
    eventually(lambda: len(model.calls) > asked)
    assert session("segment/list")["segments"] == []

    press(window.dialog, "Summarize without a model")
    window.notification("Compacted from")
    assert [summary["summarizer"] for summary in session("session/status")["summaries"]] == ["extractive"]


def test_text_and_items_are_pinned_and_unpinned(window, session):
    window.command("sidecar.pin", wait=False)
    window.type("Pin text", "Never touch migrations/")
    window.notification(f"Pinned in “{session.title}”.")
    window.command("sidecar.openTranscript")
    window.document("Answer 8")
    window.palette("Sidecar: Pin Item at Cursor")
    window.notification("Pinned item 16 in")
    assert session.pins() == ["Never touch migrations/", 16]

    window.command("sidecar.unpin", wait=False)
    window.choose("item 16")
    eventually(lambda: session.pins() == ["Never touch migrations/"])
    window.command("sidecar.sessions.focus")
    expect(window.row("item 16")).to_be_hidden()

    def unpinned():
        """The button shows only under the pointer, and a refresh can move the row away from it."""
        with suppress(BrowserTimeout):
            (row := window.row("Never touch migrations/")).hover(timeout=3000)
            row.get_by_role("button", name="Unpin").click(timeout=3000)
        return session.pins() == []

    eventually(unpinned)


def test_a_refusal_is_shown_in_the_daemons_words(window, session):
    window.command("sidecar.pin", wait=False)
    window.type("Pin text", "far too long " * 3000)
    window.notification("Pins would take")


def test_rewind_goes_back_and_can_be_undone(window, session):
    whole = session.contents()
    window.command("sidecar.rewind", wait=False)
    window.choose("Question 6 on")
    done = window.notification(f"Rewound “{session.title}” to just before turn 6")
    assert session.contents() == whole[:10]
    session("session/pin", text="Pinned meanwhile")
    press(done, "Undo")
    eventually(lambda: session.contents() == whole)
    press(window.notification("Pinned meanwhile"), "Keep Pin")
    eventually(session.pins)


def test_rewind_spares_messages_that_came_while_the_user_chose(window, session):
    window.command("sidecar.rewind", wait=False)
    expect(window.choices.first).to_contain_text("Turn 8")
    session("session/append", messages=turn(9))
    window.choose("Turn 8")
    window.notification("it changed while you chose")
    assert len(session.contents()) == 18


def test_early_turns_of_a_long_session_are_offered(window, wire):
    session = Session.create(wire, turns(520, words=6), window=1_000_000)
    window.follow(session.id)
    window.command("sidecar.rewind", wait=False)
    window.type("Rewind", "Earlier turns", enter=False)
    window.choose("Earlier turns")
    window.choose("Question 19 on")
    eventually(lambda: len(session.contents()) == 36)


@pytest.mark.parametrize(("choice", "kept"), [("The whole conversation", 16), ("Question 7 on", 12)])
def test_fork_copies_the_session_and_follows_the_copy(window, session, choice, kept):
    window.command("sidecar.fork", wait=False)
    window.choose(choice)
    eventually(lambda: window.run("return sidecar.followed") != session.id)
    window.notification("Now following the fork")
    fork = Session(session.wire, window.run("return sidecar.followed"))
    assert fork("session/status")["forkedFrom"] == session.id
    assert fork.contents() == session.contents()[:kept]


def test_redact_in_a_document_is_about_that_documents_session(window, session, wire):
    window.command("sidecar.openTranscript")
    window.document("Answer 8")
    window.follow(Session.create(wire, turns(1)).id)
    window.command("sidecar.redact", wait=False)
    window.type("Redact", "Answer 8")
    press(window.dialog, "Redact")
    window.notification(f"Redacted 1 occurrence in “{session.title}”.")
    assert session.contents()[-1].startswith("[redacted]")


def test_redact_asks_first_clears_open_documents_and_names_forks(window, session):
    secret = "hunter2-not-a-real-key"
    session("session/append", messages=[{"role": "user", "content": f"The key is {secret}"}, *turn(9), *turn(10)])
    session("context/compact")
    fork = session("session/fork")["sessionId"]
    window.command("sidecar.openSegment", wait=False)
    window.choose("Segment 1")
    window.document(secret)

    for button in ("Cancel", "Redact"):
        assert f"The key is {secret}" in session.contents()
        window.command("sidecar.redact", wait=False)
        window.type("Redact", secret)
        press(window.dialog, button)
        expect(window.dialog).to_be_hidden()
    window.notification(f"Redacted 1 occurrence in “{session.title}”.")
    assert secret not in window.document("The key is [redacted]")["text"]
    press(window.notification(fork), "Redact There Too")
    eventually(lambda: "The key is [redacted]" in Session(session.wire, fork).contents())


def test_a_summarizer_that_refuses_is_named_as_the_cause_of_a_fallback(vscode, window, wire):
    config = vscode.home / "config.toml"
    with Provider(socket.create_server(("127.0.0.1", 0)), None, 100_000).running() as provider:
        provider.objection = lambda _: (401, {"error": {"message": "Incorrect key"}})
        config.write_text(f'[summarizers.openai]\nmodel = "other"\nbase_url = "{provider.url}/v1"\n')
        window.follow(Session.create(wire, turns(8), options={"summarizer": "openai"}).id)
        compact(window)
        expect(window.notification("without a model, as a fallback")).to_contain_text("check the key")
    window.command("sidecar.showContext")
    expect(window.context.locator(".handover")).to_contain_text("check the key")
    config.unlink()


def test_a_pin_of_spaces_is_refused_in_the_prompt(window, session):
    window.command("sidecar.pin", wait=False)
    window.type("Pin text", "   ", enter=False)
    window.page.keyboard.press("Enter")  # Not by `type`, which waits for the box to close.
    expect(window.page.locator(".quick-input-message")).to_contain_text("more than spaces")
    assert session.pins() == []


@pytest.mark.parametrize("command", ["rewind", "fork"])
def test_pins_that_going_back_would_lose_can_be_kept(window, session, command):
    for pin in ({"text": "Never touch migrations/"}, {"itemId": 1}, {"itemId": 15}):
        session("session/pin", **pin)
    window.command(f"sidecar.{command}", wait=False)
    window.choose("Turn 8")
    warning = window.notification("lacks 3 pins")
    result = Session(session.wire, window.run("return sidecar.followed"))
    assert result.pins() == []
    press(warning, "Keep Pins")
    window.notification("Kept 3 pins")
    assert result.pins() == ["Never touch migrations/", 1, "Question 8 on the retry logic"]


def test_a_late_undo_is_refused_in_plain_words(window, session):
    window.command("sidecar.rewind", wait=False)
    window.choose("Turn 8")
    done = window.notification("Rewound")
    session("session/append", messages=turn(9))
    press(done, "Undo")
    expect(window.notification("too late to undo")).not_to_contain_text("revision")
    assert session.contents()[-2] == "Question 9 on the retry logic"


def test_commands_act_on_the_session_being_read_and_leave_the_followed_one(window, session, wire):
    other = Session.create(wire, turns(2))
    window.open_document(other.id, "transcript.md")
    for command in ("search", "compact", "rewind", "pin"):
        window.command(f"sidecar.{command}", wait=False)
        expect(window.prompt()).to_contain_text(other.title)
        window.page.keyboard.press("Escape")
        expect(window.prompt()).to_be_hidden()
    window.command("sidecar.rewind", {"sessionId": other.id}, wait=False)
    expect(window.prompt()).to_contain_text(other.title)
    window.tidy()
    assert window.run("return sidecar.followed") == session.id
    window.command("sidecar.search", wait=False)
    expect(window.prompt()).to_contain_text(session.title)


def test_after_a_fork_from_a_transcript_a_pin_lands_in_the_fork(window, session):
    window.command("sidecar.openTranscript")
    window.command("sidecar.fork", wait=False)
    window.choose("The whole conversation")
    window.notification("Now following the fork")
    fork = Session(session.wire, window.run("return sidecar.followed"))
    window.command("sidecar.pin", wait=False)
    window.type(f"(fork {fork.id[-4:]})", "Only here")
    window.notification("Pinned in")
    assert (session.pins(), fork.pins()) == ([], ["Only here"])


def test_a_session_is_renamed_and_deleted(window, session):
    window.command("sidecar.rename", wait=False)
    window.type("Rename", "Back-off")
    expect(window.status).to_contain_text("Back-off")
    window.command("sidecar.delete", wait=False)
    expect(window.dialog).to_contain_text("Delete “Back-off”?")
    press(window.dialog, "Delete")
    window.notification("“Back-off” was deleted.")
    assert session.id not in [row["sessionId"] for row in session.wire.call("session/list", {})["sessions"]]
