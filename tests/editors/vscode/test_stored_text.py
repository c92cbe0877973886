"""Whatever a conversation holds, and however much, it is only shown."""

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.agent import Session, turns
from tests.support.vscode import EDITOR_TEST, eventually

pytestmark = EDITOR_TEST

# Short enough to be a name that is not cut.
ACTIVE = "$(bug) [x](command:sidecar.refresh) <img src=x> **b**"


def assert_is_text(element, shown=ACTIVE):
    eventually(element.text_content, lambda text: shown in text.replace("\u200b", ""))
    assert element.locator(".codicon-bug, img, strong, a[href*='command:'], a[data-href*='command:']").count() == 0


def links_in(window, uri):
    return window.provided("Link", uri, "target")


@pytest.fixture
def lively(window, wire):
    session = Session.create(wire, [{"role": "user", "content": f"```\n{ACTIVE}"}, *turns(6)], title=ACTIVE)
    session("session/pin", text=ACTIVE)
    window.follow(session.id)
    yield session
    session("session/delete")


def test_it_is_text_in_the_status_bar_and_the_tree(window, lively):
    assert_is_text(window.status, "$(bug) [x](command:")
    window.status.hover()
    assert_is_text(window.page.locator(".monaco-hover:visible h4"))
    window.command("sidecar.sessions.focus")
    expect(window.tree.filter(has_text="<img")).to_have_count(2)
    for row in window.tree.filter(has_text="<img").all():
        assert_is_text(row)


def test_it_is_text_in_the_context_view(window, lively):
    lively("context/compact")
    window.command("sidecar.explain", {"itemId": 1})
    for part in ("h1", ".card pre", "[aria-label=Pins]", ".handover"):
        assert_is_text(window.context.locator(part).first)


@pytest.mark.parametrize("command", ["follow", "unpin", "rewind", "search"])
def test_it_is_text_in_a_picker(window, lively, command):
    window.command(f"sidecar.{command}", wait=False)
    window.type("", "sidecar.refresh", enter=False)
    assert_is_text(window.choices.filter(has_text="sidecar.refresh").first, "$(bug) [x](command:")


def test_text_in_an_error_is_no_link_in_its_notification(window):
    with window.program(ACTIVE):
        expect(window.status).to_have_text("Sidecar offline")
        window.command("sidecar.follow")
        assert_is_text(window.notification("Cannot run"))


def test_it_is_no_link_in_a_document(window, lively):
    lively("context/compact")
    assert links_in(window, window.open_document(lively.id, "segment/1.md", ACTIVE)["uri"]) == []
    assert_is_text(window.lenses.first)
    for command, start in (("preview", "# What the model sees"), ("previewJson", '"messages"')):
        window.command(f"sidecar.{command}")
        assert links_in(window, window.document(start)["uri"]) == []


def test_a_full_segment_opens_and_the_window_still_answers(window, wire):
    line = "\n".join(f"{n}: [link]({'[' * 40} `` {ACTIVE}" for n in range(100))
    messages = [*turns(1), {"role": "user", "content": "[" * 100_000}]
    messages += [{"role": role, "content": line} for role in ("assistant", "user") * 30]
    session = Session.create(wire, messages, window=1_000_000)
    session("context/compact")
    (segment,) = session("segment/list")["segments"]
    assert 490_000 < segment["bytes"] <= 512 * 1024

    window.follow(session.id)
    window.command("sidecar.openSegment", wait=False)
    window.choose("Segment 1")
    assert len(window.document("## Item 3 ")["text"]) > 490_000
    window.page.keyboard.press("Control+End")
    expect(window.editor).to_contain_text(window.document()["text"].splitlines()[-1][:20])

    window.command("sidecar.openRange", wait=False)
    window.type("range", "1-63")
    *_, next_part = links_in(window, window.document("This document stops")["uri"])
    assert next_part.startswith(f"sidecar://session/{session.id}/items/")
