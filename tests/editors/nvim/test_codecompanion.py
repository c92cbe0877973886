"""The real codecompanion.nvim, with its own adapters and curl, against a scripted server.

SIDECAR_TEST_CODECOMPANION names a copy of it, which needs a copy of plenary.nvim beside it.
"""

import json
import os
from pathlib import Path

import pytest

from tests.editors.nvim.provider import OVERFLOW, PATHS, Provider
from tests.editors.nvim.rig import SUMMARY, Agent
from tests.support.nvim import PLUGIN, Neovim
from tests.support.places import missing

pytestmark = [pytest.mark.editor, pytest.mark.codecompanion]

ADAPTERS = {"openai-chat": "openai", "anthropic": "anthropic", "openai-responses": "openai_responses"}
SETUP = """
    local base, origin, path = ...
    local function scripted()
      local changes = { url = origin .. path, env = { api_key = "none" } }
      local adapter = require("codecompanion.adapters").extend(base, changes)
      -- In place of a function that would ask the real provider for its models.
      adapter.schema.model.choices = { m = { meta = { context_window = 9000, max_tokens = 1000 }, opts = {} } }
      adapter.schema.model.default = "m"
      return adapter
    end
    local ours = { adapter = "scripted" }
    require("codecompanion").setup({
      adapters = { http = { scripted = scripted, opts = { proxy = origin, show_presets = false } } },
      interactions = { background = ours, chat = ours, cmd = ours, inline = ours },
      rules = { opts = { chat = { enabled = false } } },
      extensions = { sidecar = { opts = { options = { triggerPercent = 80, tailPercent = 10 } } } },
    })
    chat, turns = require("codecompanion").chat(), 0
    chat:add_callback("on_completed", function() turns = turns + 1 end)
    function session() return require("codecompanion").extensions.sidecar.session(chat.bufnr) end
"""


@pytest.fixture
def provider(request):
    with Provider(getattr(request, "param", "openai-chat")) as server:
        yield server


@pytest.fixture
def chat(daemon, provider):
    copy = Path(os.environ.get("SIDECAR_TEST_CODECOMPANION") or missing("SIDECAR_TEST_CODECOMPANION is not set"))
    with Neovim(daemon, plugins=(PLUGIN, copy.resolve(), copy.resolve().with_name("plenary.nvim"))) as nvim:
        nvim.lua(SETUP, ADAPTERS[provider.dialect], provider.origin, PATHS[provider.dialect])
        yield nvim


def submit(chat, text):
    return chat.lua("vim.api.nvim_buf_set_lines(chat.bufnr, -1, -1, true, { ... }); chat:submit(); return turns", text)


def ask(chat, text):
    chat.wait("turns > ...", submit(chat, text))


@pytest.mark.parametrize("provider", ADAPTERS, indirect=True)
def test_a_long_chat_is_compacted_and_the_model_reads_back(chat, provider):
    provider.script = ["I had a look. " * 60 + "It is lilac, as it happens. " + "That is all. " * 60]
    ask(chat, "Which colour is the build light?")
    assert "recall_search" in provider.requests[0]
    assert chat.wait("session().usage.used") == pytest.approx(provider.reported, abs=1)
    for number in range(12):
        ask(chat, f"Question {number}")
    assert SUMMARY in provider.requests[-1] and "lilac" not in provider.requests[-1]
    assert max(map(len, provider.requests)) // 4 < 9000
    assert "lilac" in chat.lua("return vim.inspect(chat.messages)")

    provider.script = [{"name": "recall_search", "arguments": json.dumps({"query": "lilac"})}, "Found it again."]
    submit(chat, "Look up the colour.")
    chat.shows("Found it again.")
    assert "It is lilac" in provider.requests[-1]
    assert chat.lua("return notices") == []


def talk(chat, turns):
    for number in range(1, turns + 1):
        ask(chat, f"Question {number}")


def compact(chat):
    chat.command("Sidecar compact")
    return chat.notice("Compacted")


@pytest.mark.parametrize("is_rendered", [False, True])
@pytest.mark.parametrize("provider", ADAPTERS, indirect=True)
def test_the_chats_model_writes_the_summary(chat, provider, is_rendered):
    talk(chat, 4)
    if is_rendered:  # After an overflow the model is asked with the conversation as text, and with no settings.
        provider.refusal = lambda body: (400, OVERFLOW) if "tools" in body else None
    compact(chat)
    assert chat.lua("return session():status().summaries[1].summarizer") == "client"
    call = provider.summary_calls[-1]
    assert call["model"] == "m" and call.keys() & {"max_tokens", "max_output_tokens"}
    assert (len(call.get("messages") or call["input"]) == 1) == is_rendered


def test_a_refused_key_is_named_with_the_fallback(chat, provider):
    provider.refusal = lambda _: (401, {"error": {"message": "Incorrect API key provided."}})
    talk(chat, 4)
    notice = compact(chat)
    assert "without a model" in notice and "401" in notice


def test_a_model_that_refuses_max_tokens_gets_the_newer_field(chat, provider):
    refusal = 400, {"error": {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}
    provider.refusal = lambda body: refusal if "max_tokens" in body else None
    talk(chat, 4)
    compact(chat)
    assert chat.lua("return session():status().summaries[1].summarizer") == "client"
    assert provider.summary_calls[-1]["max_completion_tokens"] > 0


@pytest.mark.parametrize("provider", ADAPTERS, indirect=True)
def test_a_rewind_takes_the_chat_back_and_keeps_what_is_being_typed(chat, provider):
    provider.script = [f"Answer {number}" for number in range(1, 4)]
    talk(chat, 3)
    chat.lua("vim.api.nvim_buf_set_lines(chat.bufnr, -1, -1, true, { 'Half a thought' })")
    for line, count in (("rewind 2", 3), ("rewind undo", 7), ("rewind 3", 5)):
        chat.command(f"Sidecar {line}")
        chat.wait("#chat.messages == ...", count)
    assert "Question 3" not in chat.shows("Answer 2")
    ask(chat, "and the rest")
    sent = provider.requests[-1]
    assert "Answer 2" in sent and "Half a thought\\nand the rest" in sent and sent.count("Question 2") == 1
    assert "Question 3" not in sent and "Answer 3" not in sent
    assert not chat.lua("return containing(notices, 'elsewhere')")


def test_a_rewind_from_another_window_holds_too(chat, provider, home):
    talk(chat, 2)
    with Agent(home) as other:
        other.call("session/rewind", sessionId=chat.lua("return session().id"), toTurn=1)
    chat.wait("#chat.messages == 1")
    ask(chat, "Afresh")
    assert "Question" not in provider.requests[-1] and "Afresh" in provider.requests[-1]
    assert chat.lua("return notices") == []


def test_a_rewind_to_before_an_edit_of_the_chat_says_that_it_will_not_hold(chat):
    talk(chat, 3)
    chat.lua("chat.messages[2].content = 'Edited'")
    ask(chat, "Question 4")
    chat.command("Sidecar rewind 2")
    chat.notice("cannot be rewound")
    assert chat.lua("return #chat.messages") == 9


def test_the_session_is_named_by_the_first_prompt_until_the_user_renames_it(chat):
    chat.lua("chat:add_context({ content = 'An attached file' }, 'file', '<file>a</file>')")
    ask(chat, "Why is the build red?")
    status = chat.lua("return session():status()")
    assert (status["title"], status["agent"]) == ("Why is the build red?", "codecompanion")
    chat.lua("assert(session():request('session/rename', { title = 'Mine' }))")
    ask(chat, "Go on.")
    assert chat.lua("return session():status().title") == "Mine"


def test_an_overflow_is_recovered_from_unnoticed(chat, provider):
    for number in range(4):
        ask(chat, f"Question {number}")
    provider.script = [400, "That fits."]
    ask(chat, "One more")
    chat.shows("That fits.")
    assert len(provider.requests[-1]) < len(provider.requests[-2])
    assert chat.lua("return notices") == []


def test_a_redacted_secret_is_not_sent_again(chat, provider, home):
    ask(chat, "My key is hunter2.")
    session_id = chat.lua("assert(session():redact({ text = 'hunter2' })); return session().id")
    ask(chat, "Go on.")
    assert "My key is [redacted]." in provider.requests[-1]
    assert "hunter2" not in (home / "sessions" / session_id / "updates.jsonl").read_text()


def test_a_secret_that_another_window_redacted_is_not_sent_again(chat, provider, home):
    ask(chat, "My key is hunter2.")
    with Agent(home) as other:
        other.call("session/redact", sessionId=chat.lua("return session().id"), text="hunter2")
    ask(chat, "Go on.")
    assert "My key is [redacted]." in provider.requests[-1]


def test_a_request_that_is_stopped_while_it_is_prepared_is_never_sent(chat, provider):
    chat.lua("vim.api.nvim_buf_set_lines(chat.bufnr, -1, -1, true, { 'Never mind' }); chat:submit(); chat:stop()")
    chat.wait("turns == 1 and session() and session():status().items > 0")
    ask(chat, "")
    assert len(provider.requests) == 1


def test_without_the_program_the_chat_goes_on_and_is_told_once(chat, provider):
    chat.lua("require('sidecar').setup({ cmd = { 'no-such-program' } })")
    ask(chat, "One")
    ask(chat, "Two")
    assert len(provider.requests) == 2
    assert chat.lua("return notices") == [chat.notice("The chat goes on unmanaged")]
