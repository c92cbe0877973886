"""The status line, the session picker and events."""

import pytest

from tests.support.nvim import Neovim

pytestmark = pytest.mark.editor


def test_nothing_is_loaded_or_started_until_it_is_needed(home, program):
    with Neovim(home, program=program) as nvim:
        assert nvim.lua("return { vim.fn.exists(':Sidecar'), package.loaded.sidecar ~= nil }") == [2, False]
        assert nvim.lua("return require('sidecar').statusline()") == ""
    assert not any(home.iterdir())


def test_the_picker_joins_a_session_and_the_status_line_follows_it(nvim, agent):
    agent.open(workspace=nvim.lua("return vim.fn.getcwd()"))
    agent.open(sessionId="newer", title="Another folder")
    nvim.command("Sidecar")
    first, second = nvim.choose("Fix the importer")
    assert first.startswith("Fix the importer (demo) · 0% ") and second.startswith("Another folder")
    nvim.status_line("Fix the importer · 0% ")
    agent.talk(8)
    used = agent.call("session/status")["usage"]["used"]
    nvim.status_line(f"Fix the importer · {int(used / 80 + 0.5)}% {used / 1000:.1f}k/8.0k")
    nvim.wait("containing(events, 'SidecarChanged append')")


def test_a_command_without_a_session_asks_for_one(nvim, agent):
    nvim.command("Sidecar status")
    nvim.notice("There are no sessions yet")
    nvim.shows(":Sidecar demo")
    agent.open()
    agent.talk(1)
    nvim.command("Sidecar status")
    nvim.choose("demo")
    assert "byKind" not in nvim.shows("replies and calls")
    nvim.command("Sidecar status raw")
    nvim.shows("byKind:\n  assistant: ")


def test_a_background_summary_shows_while_it_runs(following, agent):
    agent.may_answer.clear()
    agent.talk(10)
    following.status_line("summarizing in background")
    agent.may_answer.set()
    following.wait("not sidecar.statusline():find('summarizing')")


def test_another_windows_compaction_shows_also_to_one_that_joins_during_it(following, agent):
    agent.may_answer.clear()
    compacting = agent.wire.start("context/compact", {"sessionId": "demo"})
    following.status_line("compacting…")
    following.command("Sidecar close")
    assert following.lua("return sidecar.statusline()") == ""
    following.command("Sidecar open demo")
    following.status_line("compacting…")
    agent.may_answer.set()
    after = agent.wire.result(compacting)["after"]
    following.wait("sidecar.current().usage.used == ... and not sidecar.statusline():find('compacting')", after)
    following.wait("containing(events, 'SidecarCompaction completed')")


def test_following_brings_none_of_the_editors_settings_into_the_session(daemon, program, agent):
    agent.open()
    agent.call("session/close")
    with Neovim(daemon, program=program, env={"SIDECAR_KEEP_RECENT": "7"}) as nvim:
        nvim.command("Sidecar open demo")
        nvim.status_line("Fix the importer")
        agent.open()
        assert agent.call("session/status")["options"]["keepRecent"] != 7


def test_a_warning_is_shown_once(nvim, agent, home):
    agent.open()
    agent.talk(1)
    agent.call("session/close")
    with (home / "sessions/demo/updates.jsonl").open("a") as log:
        log.write('{"torn')
    nvim.lua("for _ = 1, 2 do assert(sidecar.open({ sessionId = 'demo' })) end")
    (notice,) = nvim.lua("return notices")
    assert notice.startswith("sidecar: ")


def test_a_redacted_title_leaves_the_status_line(following, agent):
    agent.call("session/redact", text="importer")
    following.status_line("Fix the [redacted]")


def test_a_title_is_never_markup(nvim, agent):
    agent.open(title="%{execute('let g:x=1')}")
    nvim.command("Sidecar open demo")
    nvim.status_line("%{execute('let g:x=1')} · 0% ")
    agent.open(title="%#Error#a\n\x1b[2J%=100%")
    nvim.status_line("%#Error#a [2J%=100% · 0% ")
    assert nvim.lua("return vim.g.x") is None


@pytest.mark.parametrize("setting", ["vim.o.statusline = 'mine'", "sidecar.setup({ statusline = false })"])
def test_the_users_status_line_is_left_alone(nvim, agent, setting):
    agent.open()
    before = nvim.lua(f"{setting}; return vim.o.statusline")
    assert nvim.lua("assert(sidecar.open({ sessionId = 'demo' })); return vim.o.statusline") == before


def test_a_deleted_session_leaves_the_screen(following, agent):
    following.command("Sidecar transcript")
    following.shows("Question 8")
    agent.call("session/delete")
    following.shows("This document cannot be shown")
    following.notice("Fix the importer (demo) was deleted.")
    assert following.lua("return sidecar.statusline()") == ""
