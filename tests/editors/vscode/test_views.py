"""The status bar, the picker, the tree and the documents."""

import json

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.agent import SUMMARY, Session, connect, tool_round, turn, turns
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
    expect(window.row("Segment 1")).to_contain_text("Question 1 on")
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


def test_a_long_transcript_shows_its_end_and_pages_both_ways(window, wire):
    session = Session.create(wire, turns(12, words=12_000), window=1_000_000)
    window.follow(session.id)
    window.command("sidecar.openTranscript")
    assert "Answer 1:" not in window.document("Answer 12:")["text"]
    window.command("sidecar.earlier")
    assert "Answer 12:" not in window.document("Answer 1:")["text"]
    window.run("""
        const editor = vscode.window.activeTextEditor;
        editor.revealRange(editor.document.lineAt(editor.document.lineCount - 1).range);
    """)
    window.lenses.filter(has_text="Later items").click()
    window.document("Answer 12:")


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
    window.document("## Item 2 · assistant")
    session("context/compact")
    assert "\\n" not in window.document(SUMMARY)["text"]
    window.command("sidecar.previewJson")
    shown = json.loads(window.document(SUMMARY)["text"])
    assert shown["messages"] == session("context/preview")["messages"]


def test_a_deleted_session_leaves_the_status_bar_and_its_documents(window, session):
    window.command("sidecar.openTranscript")
    window.document("Answer 8")
    session("session/delete")
    expect(window.status).to_have_text("Sidecar")
    window.notification(f"“{session.title}” was deleted.")
    eventually(window.document, lambda document: "Answer" not in document["text"])


def test_a_reloaded_window_follows_the_same_session(window, session):
    window.reload()
    expect(window.status).to_contain_text(session.title)


def test_the_hover_has_the_breakdown_and_actions(window, session):
    session("session/append", messages=[turn(9)[0], *tool_round(1, "bash", {"command": "ls"}, "file\n" * 900)])
    tokens = session("session/status")["byKind"]["tool_result"]
    hover = window.page.locator(".monaco-hover:visible")
    window.status.hover()
    expect(hover.locator("tr", has_text="Tool results")).to_contain_text(f"{tokens:,}")
    hover.get_by_text("Transcript").click()
    window.document("Question 9 on")


def test_a_new_session_appears_by_its_prompt_with_its_relatives_under_it(window, wire):
    window.command("sidecar.sessions.focus")
    parent = Session.create(wire, [{"role": "user", "content": "Port the lexer"}], agent="codex")
    parent("session/rename", title="")
    expect(window.row("Port the lexer")).to_contain_text("codex")
    child = Session.create(wire, parentId=parent.id)
    parent("session/fork", newSessionId="lexer-copy")
    window.follow(child.id)
    expect(window.row(child.title)).to_have_attribute("aria-level", "2")
    expect(window.row("Port the lexer (fork copy)")).to_have_attribute("aria-level", "2")


def test_a_session_of_this_workspace_is_followed_only_if_none_is(window, session, wire):
    def appears(**more):
        created = Session.create(wire, **more)
        expect(window.row(created.title)).to_be_visible()
        return created

    window.command("sidecar.sessions.focus")
    appears(workspace=str(window.folder))
    assert window.run("return sidecar.followed") == session.id
    session("session/delete")
    expect(window.status).to_have_text("Sidecar")
    appears(workspace=f"{window.folder}-other")
    expect(window.status).to_contain_text(appears(workspace=str(window.folder / "src")).title)


def test_a_redaction_elsewhere_clears_an_unfollowed_sessions_tab(window, session, wire):
    other = Session.create(wire, [{"role": "user", "content": "The key is hunter2-not-real"}])
    window.open_document(other.id, "transcript.md", "hunter2")
    other("session/redact", text="hunter2-not-real")
    assert "hunter2" not in window.document("The key is [redacted]")["text"]


def test_a_document_folds_by_turn_and_item_but_not_by_stored_headings(window, wire):
    session = Session.create(wire, [turn(1)[0], {"role": "assistant", "content": "## Plan\n# Turn 7"}, *turn(2)])
    document = window.open_document(session.id, "transcript.md")
    lines = document["text"].splitlines()
    starts = [lines[int(line)][:9] for line in window.provided("FoldingRange", document["uri"], "start")]
    assert starts == ["# Turn 1", "## Item 1", "## Item 2", "# Turn 2", "## Item 3", "## Item 4"]


def test_a_hit_in_the_middle_of_a_huge_output_is_in_its_row_and_its_document(window, wire):
    half = "a line of the build log, which says nothing new\n" * 6800
    messages = [turn(1)[0], *tool_round(1, "bash", {"command": "make"}, f"{half}error E4711 in the linker\n{half}")]
    window.follow(Session.create(wire, messages, window=2_000_000).id)
    window.command("sidecar.search", wait=False)
    window.type("Search", "e4711", enter=False)
    row = window.choices.filter(has_text="Item 3")
    assert row.locator(".quick-input-list-label-meta").text_content().index("E4711") < 40
    row.click()
    eventually(window.document, lambda document: document["selected"] == "E4711")
    expect(window.editor).to_contain_text("in the linker")


def test_a_long_list_of_hits_says_so_and_goes_on(window, wire):
    window.follow(Session.create(wire, turns(130, words=6)).id)
    window.command("sidecar.search", wait=False)
    window.type("Search", "retry", enter=False)
    expect(window.prompt()).to_contain_text("the best 100 hits")
    window.page.keyboard.press("ArrowUp")
    window.choose("Show more")
    expect(window.prompt()).to_contain_text("130 hits")
