"""Segments, transcript ranges, search, and what the model sees."""

import pytest

from tests.editors.nvim.rig import MODEL, SUMMARY

pytestmark = pytest.mark.editor

MODELINE = "vim: set shiftwidth=13 :"


def test_a_segment_opens_read_only_beside_the_users_file(following, agent):
    agent.call("context/compact")
    following.command("edit notes.txt")
    following.command("vertical Sidecar segment")
    following.choose("Segment 1 · turns 1-")
    assert SUMMARY in following.shows("## Item 1 · user")
    assert following.lua("return vim.fn.winlayout()[1]") == "row"
    assert following.lua("return vim.fn.bufname()") == "sidecar://session/demo/segment/1.md"
    assert "E21" in following.lua("return select(2, pcall(vim.cmd, 'normal! dd'))")


def test_a_range_opens_by_command_and_by_address(following):
    following.command("Sidecar transcript 3 5")
    shown = following.shows("## Item 5")
    assert "Question 2" in shown and "Question 1" not in shown and "## Item 6" not in shown
    following.command("edit sidecar://session/demo/items/7-7.md")
    following.shows("Question 4")
    following.command("edit sidecar://session/demo/nonsense")
    following.shows("This document cannot be shown. A document's URI is")


def test_the_transcript_scrolls_with_new_messages_unless_the_reader_has_moved(following, agent):
    following.command("Sidecar transcript")
    following.shows("Question 8")
    agent.talk(1)
    following.shows("Question 9")
    assert following.lua("return vim.fn.line('$') - vim.fn.line('.')") == 0
    following.lua("vim.fn.search('Question 7')")
    for number in range(95):  # The oldest eight items leave the document.
        agent.say(f"Short {number}")
    assert "Question 4" not in following.shows("Short 94")
    assert following.lua("return vim.fn.getline('.')").startswith("Question 7")


def test_the_transcript_ends_with_the_newest_item_however_big_the_others(nvim, agent):
    agent.open(model=MODEL | {"contextWindow": 1_000_000})
    for _ in range(3):
        agent.say("Read this.", "a line of output\n" * 12_000)
    agent.say("The last word")
    nvim.command("Sidecar open demo")
    nvim.status_line("Fix the importer")
    nvim.command("Sidecar transcript")
    nvim.shows("The last word")


@pytest.mark.parametrize(
    ("query", "at_cursor"),
    [
        ("inc-42", "INC-42 "),
        ("连接", "连接失败"),
        (r"a\b.*[c]", r"a\b.*[c]"),
        ("user 失败", "user saw"),
        ("absent saw", "saw INC"),
    ],
)
def test_search_jumps_to_the_hit(following, agent, query, at_cursor):
    agent.say("First line.\nThe user saw INC-42 in a\\b.*[c]: 数据库连接失败")
    agent.talk(3)
    agent.call("context/compact")
    following.command(f"Sidecar search {query}")
    following.press("<CR>", on="Item 17 · user · turn 9")
    following.wait("vim.startswith(vim.fn.getline('.'):sub(vim.fn.col('.')), ...)", at_cursor)


def test_a_hit_in_a_huge_output_is_in_its_row_and_in_its_document(following, agent):
    filler = "a line of output that says nothing\n" * 9500
    agent.read_file("big.log", f"{filler}{'far ' * 50}the needle is here\n{filler}")
    agent.say("Another needle")
    following.command("Sidecar search needle")
    rows = following.shows("Item 19 · tool_result").splitlines()
    assert len(rows) == 2 and all("needle" in row[:80] for row in rows)
    for row, line in (("Item 19", "the needle is here"), ("Item 21", "Another needle"), ("Item 19", "the needle")):
        following.command("copen")
        following.press("<CR>", on=row)
        following.wait("vim.fn.getline('.'):find(..., 1, true) and vim.fn.expand('<cword>') == 'needle'", line)
    assert following.lua("return vim.fn.winnr('$')") == 2


def test_each_search_goes_to_its_own_match_in_an_item_that_is_open(following, agent):
    agent.read_file("big.log", "zebra first\n" + "nothing\n" * 300 + "the result is last\n")
    for query, line in (("zebra", "zebra first"), ("result", "the result is last")):
        following.command(f"Sidecar search {query}")
        following.wait("vim.bo.buftype == 'quickfix'")  # The item's own heading reads like its row.
        following.press("<CR>", on="Item 19 · tool_result")
        following.wait("vim.fn.getline('.') == ...", line)


def test_the_last_items_page_gains_a_later_one(following, agent):
    following.command("edit sidecar://session/demo/item/16.md")
    following.shows("Item 16")
    agent.say("One more thing")
    following.shows("Later: ")


def test_a_search_says_when_it_stops(following, agent):
    agent.call("session/append", messages=[{"role": "user", "content": f"zebra {number}"} for number in range(201)])
    following.command("Sidecar search zebra")
    following.notice("The best 200 of more hits")


def test_a_redaction_elsewhere_reaches_an_unfollowed_sessions_documents_and_hits(nvim, agent):
    agent.open()
    agent.say("My key is hunter2.")
    nvim.command("edit sidecar://session/demo/transcript.md")
    nvim.shows("hunter2")
    nvim.command("Sidecar search key")
    nvim.shows("Item 1 · user · turn 1|")
    agent.call("session/redact", text="hunter2")
    nvim.wait("#vim.fn.getqflist() == 0")
    nvim.command("cclose")
    nvim.shows("My key is [redacted].")
    assert nvim.lua("return sidecar.current()") is None


def test_the_transcript_pages_in_both_directions(following, agent):
    agent.call("session/append", messages=[{"role": "user", "content": f"Short {number}"} for number in range(200)])
    following.command("Sidecar transcript")
    assert "Question 8" not in following.shows("Short 199")
    following.press("[p")
    following.shows("Question 1:")
    following.press("[p")
    following.notice("There is no earlier page")
    following.press("]p")
    following.shows("Short 199")


def test_turns_and_items_fold_and_stay_folded_as_messages_arrive(following, agent):
    agent.say("## Summary\n```\n# Not ours")
    following.command("Sidecar transcript")
    following.press("zc", on="# Turn 2")
    following.press("zc", on="## Item 17")
    agent.talk(1)
    following.shows("Question 9")
    shown = following.lua("""
        return vim.iter(vim.fn.range(1, vim.fn.line("$"))):filter(function(line)
          return vim.fn.foldclosed(line) == -1
        end):map(vim.fn.getline):join("\\n")
    """)
    assert "Question 2" not in shown and "Item 4 " not in shown and "Not ours" not in shown
    assert "Question 3" in shown and "Item 18" in shown
    label = following.lua("return vim.fn.foldtextresult(vim.fn.search('^# Turn 2', 'nw'))")
    assert label == "# Turn 2  Question 2: is this part right? "


def test_the_previews_tool_definitions_start_folded_and_stay_as_the_reader_leaves_them(following, agent):
    is_folded = "return vim.fn.foldclosed(vim.fn.search('^## Tools', 'nw')) > 0"
    agent.call("context/prepare", tools=agent.call("recall/tools")["tools"])
    following.command("Sidecar preview")
    following.shows("## Tools (3)")
    assert following.lua(is_folded)
    following.press("zo", on="## Tools")
    agent.talk(1)
    following.shows("Question 9")
    assert not following.lua(is_folded)


def test_the_preview_is_readable_and_a_summary_in_it_is_no_item(following, agent):
    agent.call("context/compact")
    agent.read_file("a.py", 'print("one")\nprint("two")')
    following.command("Sidecar preview")
    following.shows('print("one")\nprint("two")')
    following.press("p", on=SUMMARY)
    following.press("p", on="Look at a.py")
    following.notice("Pinned item 17")
    assert len(agent.pins()) == 1


def test_the_raw_preview_shows_what_the_model_sees_and_keeps_up(following, agent):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 100_000}}
    following.command("Sidecar preview raw")
    following.shows('  - role: "user"\n    content: "Question 1: is this part right?"')
    agent.call("context/compact")
    following.shows(SUMMARY)
    agent.say([{"type": "text", "text": "two\nlines"}, image])
    assert "text: |\n          two\n          lines" in following.shows("# of 100022 bytes")
    minified = "f(x);" * 500
    agent.say(minified)
    following.shows(minified)


def test_stored_text_is_never_a_modeline(following, agent):
    following.lua("vim.o.modeline, vim.o.modelines = true, 1000")
    following.lua("vim.fn.writefile({ ... }, 'control.txt'); vim.cmd.edit('control.txt')", MODELINE)
    assert following.lua("return vim.bo.shiftwidth") == 13
    following.command("set shiftwidth=8")
    agent.say("Look.", f"the end\n{MODELINE}")
    agent.call("session/pin", text=MODELINE)
    for document in ("transcript", "preview", "preview raw", "context"):
        following.command(f"Sidecar {document}")
        following.shows(MODELINE)
        following.command("doautocmd BufEnter")  # This is when Vim reads modelines again.
        assert following.lua("return vim.bo.shiftwidth") != 13


def test_a_full_segment_opens_without_holding_up_the_editor(nvim, agent):
    agent.open(model=MODEL | {"contextWindow": 1_000_000}, options={"summarizer": "extractive", "tailPercent": 0})
    for number in range(300):
        agent.say(f"Step {number}", "some *output* with `marks` and [links](x)\n" * 50)
    agent.call("context/compact")
    nvim.lua("assert(sidecar.open({ sessionId = 'demo' }))")
    # The command is back before the text has come, so the editor never waits for the daemon.
    assert nvim.lua("vim.cmd('Sidecar segment 1'); return vim.fn.line('$')") == 1
    assert 500_000 < len(nvim.shows("## Item 200 ").encode()) <= 512 * 1024
    nvim.lua("vim.fn.search('^## Item 200 '); vim.cmd('normal! zt'); vim.cmd.redraw()")
    top = "return table.concat(vim.tbl_map(function(x) return vim.fn.screenstring(1, x) end, vim.fn.range(1, 11)))"
    assert nvim.lua(top) == "## Item 200"
