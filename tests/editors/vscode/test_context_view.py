"""The Context view, and the actions above a document's items."""

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.agent import Session, tool_round, turn, turns
from tests.support.vscode import EDITOR_TEST, eventually, press

pytestmark = EDITOR_TEST

READ = [turn(9)[0], *tool_round(1, "read_file", {"path": "upload/retry.py"}, "time.sleep(delay)\n" * 300)]


@pytest.fixture
def view(window, session):
    window.command("sidecar.showContext")
    expect(window.context.locator("h1")).to_have_text(session.title)
    return window.context


def test_the_bar_and_the_largest_things_are_live(view, session):
    session("session/append", messages=READ)
    overview = session("context/overview")
    expect(view).to_contain_text(f"{overview['usage']['used']:,} of 20,000 tokens")
    expect(view.get_by_label("Largest items").get_by_role("button").first).to_contain_text("read_file upload/retry.py")
    expect(view.get_by_label("Largest files")).to_contain_text("upload/retry.py")

    bar, results, trigger = (
        view.locator(part).bounding_box() for part in (".bar", ".bar [data-kind=tool_result]", ".trigger")
    )
    assert results["width"] / bar["width"] == pytest.approx(overview["byKind"]["tool_result"] / 20_000, abs=0.01)
    assert (trigger["x"] - bar["x"]) / bar["width"] == pytest.approx(overview["trigger"] / 20_000, abs=0.01)


def test_an_item_is_explained_pinned_opened_and_dropped(window, view, session):
    session("session/append", messages=READ)
    press(view, "read_file upload/retry.py")
    card = view.locator(".card")
    expect(card).to_contain_text("Item 19 is in the request, word for word")
    press(card, "Pin")
    expect(card).to_contain_text("It is pinned")
    assert session.pins() == [19]
    press(card, "Unpin")
    eventually(lambda: session.pins() == [])
    press(card, "Open original")
    window.document("time.sleep(delay)")
    press(card, "Drop")
    press(window.dialog, "Drop")
    window.notification(f"Dropped item 19 from “{session.title}”")
    assert session("session/explain", itemId=19)["place"] == "dropped"
    expect(card).to_contain_text("Item 19 was dropped")


def test_a_compaction_shows_its_reason_its_summarizer_and_what_became_of_things(window, view, session):
    session("session/append", messages=[*READ, *turns(8)])
    session("context/compact")
    handover = session("compaction/handover")
    shown = view.locator(".handover")
    expect(shown).to_contain_text(handover["compaction"]["reason"])
    expect(shown).to_contain_text("Summarized by the agent's model")
    expect(shown.locator(".row")).to_have_count(len(handover["memories"]))
    press(shown, "upload/retry.py")
    expect(shown.locator(".card")).to_contain_text("has left the request. A summary stands for items")
    press(shown, "Open segment 1")
    window.document("# Segment 1")


def test_it_turns_to_the_document_being_read_whose_items_have_actions(window, view, session, wire):
    other = Session.create(wire, turns(1))
    window.open_document(other.id, "transcript.md")
    expect(view.locator("h1")).to_have_text(other.title)
    window.lenses.filter(has_text="Where is it now?").first.click()
    expect(view.locator(".card")).to_contain_text("Item 1 is in the request")
    window.tidy()
    expect(view.locator("h1")).to_have_text(session.title)


def test_the_buttons_in_its_title_act_on_the_session_that_it_shows(window, view, session, wire):
    def act_on(title):
        expect(view.locator("h1")).to_have_text(title)
        header = window.page.locator(".pane-header", has_text="Context")
        for label in ("Search", "Compact"):
            header.hover()
            press(header, label)
            expect(window.prompt()).to_contain_text(f"{label} “{title}”")
            window.command("workbench.action.closeQuickOpen")

    other = Session.create(wire, turns(1))
    window.open_document(other.id, "transcript.md")
    act_on(other.title)
    expect(view.locator(".note")).to_be_visible()
    window.command("sidecar.showContext", {"sessionId": session.id})  # As the status bar's hover does.
    act_on(session.title)
    expect(view.locator(".note")).to_be_hidden()
