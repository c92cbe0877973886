"""The status bar, the picker, the tree and the documents."""

import json

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.agent import SUMMARY, Session, connect, turn, turns
from tests.support.vscode import EDITOR_TEST, eventually

pytestmark = EDITOR_TEST


def test_the_picker_follows_a_session_whose_usage_then_stays_live(window, wire):
    session = Session.create(wire, turns(4))
    window.status.click()
    window.type("Follow a session", session.title, enter=False)
    window.choose(session.title)
    before = session.percent()
    expect(window.status).to_have_text(f"{session.title} · {before}")

    session("session/append", messages=turns(8))
    assert session.percent() != before
    expect(window.status).to_have_text(f"{session.title} · {session.percent()}")


def test_the_status_bar_shows_a_background_summary(window, wire, model):
    session = Session.create(wire, turns(8), options={"triggerPercent": 90, "leadPercent": 60})
    window.follow(session.id)
    with model.held():
        session("session/append", messages=turns(10, words=600))
        session("context/prepare")
        expect(window.status).to_contain_text("summarizing")
    expect(window.status).not_to_contain_text("summarizing")


def test_following_offers_no_model(window, vscode):
    with connect(vscode.home) as wire:
        session = Session.create(wire, turns(8))
        window.follow(session.id)
        record = session("context/compact", onFailure="fail")
    assert (record["status"], record["strategy"]) == ("completed", "extractive")


def test_the_tree_gains_a_segment_and_opens_it_read_only(window, session):
    window.command("sidecar.sessions.focus")
    expect(window.row(session.title)).to_contain_text("8 turns")
    session("context/compact")
    window.row("Segment 1").click()
    document = window.document(SUMMARY)
    assert document["uri"] == f"sidecar://session/{session.id}/segment/1.md"
    assert "Question 1 on" in document["text"]

    window.editor.click()
    window.page.keyboard.type("x")
    expect(window.page.locator(".monaco-editor-overlaymessage")).to_contain_text("read-only")
    assert window.document()["text"] == document["text"]


def test_the_tree_can_be_limited_to_the_workspace(window, wire):
    ours, other = Session.create(wire, workspace=str(window.folder)), Session.create(wire, workspace="/elsewhere")
    window.command("sidecar.sessions.focus")
    window.command("sidecar.refresh")
    expect(window.row(other.title)).to_be_visible()
    window.configure("sessionsShown", "workspace")
    try:
        expect(window.row(other.title)).to_be_hidden()
        expect(window.row(ours.title)).to_be_visible()
    finally:
        window.configure("sessionsShown", None)


def test_the_transcript_follows_new_messages(window, session):
    window.palette("Sidecar: Open Transcript")
    window.document("Answer 8")
    session("session/append", messages=turn(9))
    assert "Question 1 on" in window.document("Answer 9")["text"]


def test_a_long_transcript_shows_its_end(window, wire):
    session = Session.create(wire, turns(12, words=12_000), window=1_000_000)
    window.follow(session.id)
    window.command("sidecar.openTranscript")
    assert "Answer 1:" not in window.document("Answer 12:")["text"]


def test_a_range_opens_with_an_outline(window, session):
    window.command("sidecar.openRange", wait=False)
    window.type("range", "3-4")
    document = window.document("Question 2 on")
    outline = window.provided("DocumentSymbol", document["uri"], "name")
    assert outline == ["Item 3 · user · turn 2", "Item 4 · assistant · turn 2"]


@pytest.mark.parametrize("words_before", [60, 30_000], ids=["small items", "items that fill a document"])
def test_search_jumps_to_a_compacted_hit(window, wire, words_before):
    needle = {"role": "assistant", "content": "It is set in parse(Config).yaml, near the top."}
    session = Session.create(wire, [*turns(5, words_before), turn(6)[0], needle, *turns(4)], window=2_000_000)
    assert session("context/compact")["sourceIds"][0][1] >= 10
    window.follow(session.id)
    window.command("sidecar.search", wait=False)
    window.type("Search", "parse(config) absent", enter=False)
    window.choose("Item 12")
    eventually(window.document, lambda document: document["selected"] == "parse(Config)")
    expect(window.editor).to_contain_text("near the top")


def test_the_preview_is_the_request_and_stays_current(window, session):
    window.command("sidecar.preview")
    window.document("Answer 1:")
    session("context/compact")
    shown = json.loads(window.document(SUMMARY)["text"])
    assert shown["messages"] == session("context/preview")["messages"]


def test_a_deleted_session_leaves_the_status_bar_and_its_documents(window, session):
    window.command("sidecar.openTranscript")
    window.document("Answer 8")
    session("session/delete")
    expect(window.status).to_have_text("Sidecar")
    eventually(window.document, lambda document: "Answer" not in document["text"])


def test_a_reloaded_window_follows_the_same_session(window, session):
    window.reload()
    expect(window.status).to_contain_text(session.title)
