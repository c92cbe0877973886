"""The commands that change a session."""

import json

import pytest

from tests.editors.nvim.rig import SUMMARY

pytestmark = pytest.mark.editor

SECRET = "hunter2-%s-秘密"


def test_compact_passes_its_instructions_as_typed(following, agent):
    following.command("Sidecar compact keep  the | %paths <cword>")
    assert ":Sidecar segment 1" in following.notice("Compacted Fix the importer (demo) from")
    assert "keep  the | %paths <cword>" in json.dumps(agent.asked)


def test_compact_says_when_there_is_nothing_to_gain(nvim, agent):
    agent.open()
    nvim.command("Sidecar compact")
    nvim.choose("demo")
    nvim.notice("Did not compact Fix the importer (demo): ")


def test_text_a_selection_and_an_item_are_pinned_and_unpinned(following, agent):
    following.command("Sidecar pin Never touch main")
    following.command("Sidecar transcript 3 4")
    following.shows("Question 2")
    following.lua("vim.fn.search('this part'); vim.cmd('normal! v2e\\27')")
    following.command("'<,'>Sidecar pin")
    following.command("Sidecar pin")
    following.notice("Pinned item 3")
    assert agent.pins() == [(None, "Never touch main"), (None, "this part"), (3, "Question 2: is this part right?")]
    following.command("Sidecar unpin this part")
    following.command("Sidecar unpin")
    following.choose("Item 3")
    following.wait("#sidecar.current():status().pins == 1")
    assert agent.pins() == [(None, "Never touch main")]


def test_rewind_picks_a_turn_and_can_be_undone(following, agent):
    following.command("Sidecar transcript")
    following.command("Sidecar rewind")
    assert following.choose("Turn 3 · Question 3")[0].startswith("Turn 8")
    following.notice("Rewound")
    assert len(agent.texts()) == 4
    following.shows("# Items 1-4\n")
    following.command("Sidecar rewind undo")
    following.shows("Question 8")


def test_rewind_offers_the_earlier_turns_of_a_long_session(following, agent):
    pair = [{"role": "user", "content": "And the next?"}, {"role": "assistant", "content": "Done."}]
    agent.call("session/append", messages=pair * 500)
    following.command("Sidecar rewind")
    assert following.choose("Earlier turns")[0].startswith("Turn 508")
    following.choose("Turn 3 · Question 3")
    following.notice("Rewound")
    assert len(agent.texts()) == 4


def test_a_gemini_sessions_turns_are_named_too(nvim, agent):
    agent.open(dialect="gemini")
    agent.call("session/append", messages=[{"role": "user", "parts": [{"text": "Why is the build red?"}]}])
    nvim.command("edit sidecar://session/demo/transcript.md | Sidecar rewind")
    assert nvim.choose(None) == ["Turn 1 · Why is the build red?"]


def test_rewind_is_refused_if_a_message_came_while_the_picker_was_open(following, agent):
    following.command("Sidecar rewind")
    following.wait("asked ~= nil")
    agent.talk(1)
    following.choose("Turn 3")
    assert "changed while you chose" in following.wait("notices[1]")
    assert len(agent.texts()) == 18


def test_fork_follows_the_copy(following, agent):
    following.command("Sidecar fork 3")
    following.notice("Forked Fix the importer (demo)")
    assert agent.texts(sessionId=following.lua("return sidecar.current().id")) == agent.texts()[:4]


def test_after_a_fork_in_a_transcript_a_pin_lands_in_the_copy(following, agent):
    following.command("Sidecar transcript")
    following.shows("Question 8")
    following.command("Sidecar fork")
    following.status_line("fork: Fix the importer")
    fork = following.lua("return sidecar.current().id")
    following.command("Sidecar pin Only here")
    following.notice(f"Pinned the text in Fix the importer ({fork})")
    assert (agent.pins(), agent.pins(sessionId=fork)) == ([], [(None, "Only here")])


@pytest.mark.parametrize("view", ["sessions", "search Question"])
def test_after_a_fork_in_a_list_a_pin_lands_in_the_copy(following, agent, view):
    following.command(f"Sidecar {view}")
    following.press("0", on="Fix the importer" if view == "sessions" else "Question")
    following.command("Sidecar fork")
    following.notice("Forked")
    following.command("Sidecar pin Only here")
    following.notice("Pinned the text")
    fork = following.lua("return sidecar.current().id")
    assert (agent.pins(), agent.pins(sessionId=fork)) == ([], [(None, "Only here")])


def test_open_puts_its_session_in_place_of_the_one_in_view(following, agent):
    agent.open(sessionId="other", title="Another task")
    following.command("Sidecar context")
    following.command("Sidecar open other")
    following.notice("Following Another task")
    following.shows("Another task  other")


def test_a_command_is_about_the_session_in_the_status_line_and_leaves_the_followed_one(following, agent):
    agent.open(sessionId="other", title="Another task")
    agent.call("session/append", sessionId="other", messages=[{"role": "user", "content": "A zebra"}])
    following.command("edit sidecar://session/other/transcript.md")
    following.status_line("Another task")
    following.command("Sidecar rewind")
    assert following.wait("asked and asked.prompt") == "Rewind Another task (other) to just before"
    following.choose(None)
    following.command("Sidecar search zebra")
    following.wait("vim.bo.buftype == 'quickfix'")
    following.command("Sidecar pin From the list")
    following.notice("in Another task (other)")
    following.command("new")
    following.status_line("Fix the importer")


@pytest.mark.parametrize("command", ["rewind", "fork"])
def test_pins_that_are_left_behind_can_be_kept(following, agent, command):
    for pin in ({"text": "Never touch main"}, {"itemId": 1}, {"itemId": 15}):
        agent.call("session/pin", **pin)
    following.command(f"Sidecar {command} 8")
    assert "no longer has 3 pins" in following.wait("asked and asked.prompt")
    following.choose("Pin again")
    following.notice("Kept 3 pins")
    assert set(agent.pins(sessionId=following.lua("return sidecar.current().id"))) == {
        (None, "Never touch main"),
        (1, "Question 1: is this part right?"),
        (None, "Question 8: is this part right?"),
    }


def test_a_late_undo_is_refused_in_plain_words(following, agent):
    following.command("Sidecar rewind 8")
    following.notice("Rewound")
    agent.talk(1)
    following.command("Sidecar rewind undo")
    assert "revision" not in following.notice("too late to undo")


def test_a_pin_of_only_spaces_is_refused(following, agent):
    following.lua("vim.api.nvim_buf_set_lines(0, 0, -1, true, { '   ' })")
    following.command("1Sidecar pin")
    assert "Pinned" not in following.wait("notices[1]") and agent.pins() == []


def test_compact_says_that_the_model_failed(following, agent):
    agent.summary = ""
    following.command("Sidecar compact")
    assert "without a model, because" in following.notice("Compacted")


def test_redact_clears_the_store_and_every_buffer(following, agent, home):
    agent.say(f"My key is {SECRET}.")
    fork = agent.call("session/fork")["sessionId"]
    for document in ("transcript 17", "preview"):  # The first stays behind, hidden.
        following.command(f"Sidecar {document}")
        following.shows(SECRET)
    following.lua("local secret = ...; vim.fn.inputsecret = function() return secret end", SECRET)
    following.command("Sidecar redact")
    following.choose("Cancel")
    assert SECRET in agent.texts()[16]
    following.command("Sidecar redact")
    following.choose("Redact")
    assert fork in following.notice("Redacted 1 occurrence in demo.")
    following.shows("My key is [redacted].")
    assert SECRET.encode() not in (home / "sessions/demo/updates.jsonl").read_bytes()
    buffers = following.lua("""
        return vim.tbl_map(function(buffer) return vim.fn.getbufline(buffer, 1, "$") end, vim.api.nvim_list_bufs())
    """)
    assert "hunter2" not in str(buffers)
    assert following.lua("return #vim.fn.undotree().entries") == 0


def test_a_secret_typed_on_the_command_line_is_forgotten(following):
    following.lua("vim.api.nvim_feedkeys(':Sidecar redact hunter2\\r', 'tx', false)")
    following.notice("takes no secret")
    assert "hunter2" not in following.lua("return vim.fn.execute('history')")


@pytest.mark.parametrize(("choice", "summarizer"), [("without a model", "extractive"), ("again", "client")])
def test_the_user_decides_after_a_failed_summary(following, agent, choice, summarizer):
    agent.open(options={"onFailure": "ask"})
    agent.summary = ""
    following.command("Sidecar compact")
    assert "Nothing is lost" in following.wait("asked and asked.prompt")
    agent.summary = SUMMARY
    following.choose(choice)
    following.notice("Compacted Fix the importer (demo) from")
    assert agent.call("session/status")["summaries"][0]["summarizer"].startswith(summarizer)


def test_a_decision_lets_an_agents_request_go_on_and_declining_does_not(following, agent):
    agent.open(options={"onFailure": "ask"})
    agent.summary = ""
    agent.talk(30)
    agent.call("session/append", messages=[{"role": "user", "content": "Go on."}])
    assert following.lua("return select(2, sidecar.current():prepare()).reason") == "needsUserDecision"
    prepare = "outcome = nil; sidecar.current():prepare(function(err, request) outcome = err or request.usage end)"
    following.lua(prepare)
    following.choose(None)
    assert following.wait("outcome")["reason"] == "needsUserDecision"
    following.lua(prepare)
    following.choose("without a model")
    assert following.wait("outcome")["used"] < 8000


def test_a_mistake_gets_one_plain_message(following):
    messages = {
        "frobnicate": 'no subcommand "frobnicate"',
        "rewind soon": '"soon" is not a number',
        "rewind undo": "no rewind to undo",
        "open nowhere": "no session 'nowhere'",
        "search zebra": "Nothing matches",
        "segment": "Nothing has been compacted",
        "unpin": "Nothing is pinned",
        "drop": "Give an item's number",
        "status plain": "The only argument is `raw`",
    }
    for line, message in messages.items():
        following.command(f"Sidecar {line}")
        following.notice(message)
    assert following.lua("return #notices") == len(messages)


def test_completion(following, agent):
    agent.call("context/compact")
    expected = {
        "Sidecar re": ["redact", "rename", "rewind"],
        "vertical Sidecar p": ["pin", "preview", "proxy"],
        "Sidecar open d": ["demo"],
        "Sidecar segment ": ["1"],
        "Sidecar rewind ": ["undo"],
        "Sidecar search ": [],
    }
    for line, candidates in expected.items():  # Completion gives up on a slow daemon, so it is asked until it answers.
        following.wait("vim.deep_equal(vim.fn.getcompletion(..., 'cmdline'), select(2, ...))", line, candidates)
