"""`:Sidecar context`, and its keys."""

import pytest

pytestmark = pytest.mark.editor

GROUP_WIDTHS = """
    local line, widths = vim.fn.search("█", "nw"), {}
    local marks = vim.api.nvim_buf_get_extmarks(0, -1, { line - 1, 0 }, { line - 1, -1 }, { details = true })
    for _, mark in ipairs(marks) do
      widths[mark[4].hl_group] = (mark[4].end_col - mark[3]) / #"█"
    end
    return widths
"""


@pytest.fixture
def view(following, agent):
    """Item 19 is the largest."""
    agent.read_file("src/importer.py", "def parse(line): return line.split()\n" * 150)
    following.command("Sidecar context")
    following.shows("item 19")
    return following


def test_the_bar_has_each_kinds_share_and_the_trigger(view, agent):
    overview = agent.call("context/overview")
    widths, cell = view.lua(GROUP_WIDTHS), overview["usage"]["size"] / 64
    assert sum(widths.values()) == 64
    for kind, group in {"tool_result": "SidecarToolResult", "assistant": "SidecarAssistant"}.items():
        assert widths[group] == pytest.approx(overview["byKind"][kind] / cell, abs=1)
    mark = next(line for line in view.shows("▲").splitlines() if "▲" in line)
    assert mark.index("▲") + 1 == round(overview["trigger"] / cell)
    assert "src/importer.py" in view.shows("\nFiles\n").partition("\nFiles\n")[2]


def test_an_item_is_explained_pinned_unpinned_and_opened(view, agent):
    view.press("K", on="item 19")
    floating = "vim.b.lsp_floating_preview and vim.fn.getbufline(vim.fn.winbufnr(vim.b.lsp_floating_preview), 1)[1]"
    assert view.wait(floating) == "Item 19 is in the request."
    view.press("p", on="item 2 ")
    view.shows("\nPins\n")
    assert [item for item, _ in agent.pins()] == [2]
    view.press("jp", on="Pins")
    view.notice("Unpinned")
    view.press("<CR>", on="item 19")
    view.shows("def parse(line)")


def test_an_item_is_dropped_after_a_question(view, agent):
    for answer, place in (("Cancel", "request"), ("Drop", "dropped")):
        view.press("D", on="item 19")
        view.choose(answer)
        view.wait("sidecar.current():explain({ itemId = 19 }).place == ...", place)
    view.notice("Dropped item 19 from Fix the importer (demo)")


def test_compactions_appear_with_what_was_kept_and_unfold(view, agent):
    for number in (1, 2):
        agent.talk(6)
        agent.call("context/compact")
        shown = view.shows(f"▾ {number} ")
    first, second = agent.call("compaction/list")["compactions"]
    assert "▸ 1 " in shown and "manual, by the agent's model" in shown and second["reason"] in shown
    view.press("<CR>", on="▸ 1 ")
    unfolded = view.shows("▾ 1 ").partition("▾ 1 ")[2]
    memories = agent.call("compaction/handover", number=1)["memories"]
    assert memories and all(memory["text"][:60] in unfolded for memory in memories)
    view.press("s", on="▾ 1 ")
    view.shows(f"# Segment {first['segment']}")


def test_a_redaction_reaches_what_a_compaction_kept(view, agent):
    agent.call("context/compact")
    assert "is this part right" in view.shows("▾ 1 ").partition("▾ 1 ")[2]
    agent.call("session/redact", text="this part")
    view.wait("vim.fn.search('this part', 'nw') == 0 and vim.fn.search('redacted', 'nw') > 0")


def test_the_cursor_stays_on_its_item_when_a_larger_one_arrives(view, agent):
    view.press("0", on="item ")
    row = view.lua("return vim.fn.getline('.'):match('item %d+ ')")
    agent.say("A larger message. " * 700)
    view.shows("A larger message")
    assert row in view.lua("return vim.fn.getline('.')")
