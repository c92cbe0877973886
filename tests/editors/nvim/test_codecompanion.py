"""The real codecompanion.nvim, with its own adapters and curl, against a scripted server.

SIDECAR_TEST_CODECOMPANION names a copy of it, which needs a copy of plenary.nvim beside it.
"""

import json
import os
from pathlib import Path

import pytest

from tests.editors.nvim.provider import PATHS, Provider
from tests.editors.nvim.rig import SUMMARY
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
    provider.script = ["It is lilac, as it happens."]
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
