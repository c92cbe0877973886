"""A daemon that dies, and a program that is missing or broken."""

import signal

import pytest

from sidecar.process.address import running
from tests.editors.faults import losing_a_reply, signal_daemon
from tests.editors.nvim.rig import Agent, open_own_session
from tests.support.nvim import stop_daemon
from tests.support.wire import Refused

pytestmark = pytest.mark.editor

APPEND = """
    for _, text in ipairs({ ... }) do
      session:append({ messages = { { role = "user", content = text } } }, function(err, result)
        _G[text] = err and err.reason or result.itemIds[1]
      end)
    end
"""
TEXTS = "return vim.tbl_map(function(message) return message.content end, session:read().messages)"


def test_a_message_that_was_stored_but_not_acknowledged_is_not_doubled(nvim, home):
    nvim.lua("sidecar.setup({ cmd = ... })", losing_a_reply(home / "lost"))
    open_own_session(nvim)
    nvim.lua(APPEND, "first")
    nvim.wait("vim.uv.fs_stat(...) ~= nil", str(home / "lost"))
    assert nvim.lua("return first") is None
    signal_daemon(home)
    nvim.lua(APPEND, "second")
    assert nvim.wait("second and { first, second }") == [1, 2]
    assert nvim.lua(TEXTS) == ["first", "second"]


def test_unanswered_messages_arrive_in_order_and_a_rewind_is_not_repeated(nvim, home):
    open_own_session(nvim)
    signal_daemon(home, signal.SIGSTOP)
    nvim.lua(APPEND, "a", "b")
    nvim.lua("session:rewind({ toTurn = 1 }, function(err) failure = err end)")
    nvim.lua(APPEND, "c")
    signal_daemon(home)
    assert nvim.wait("c and { a, b, c, failure.reason }") == [1, 2, 3, "connectionLost"]
    assert nvim.lua(TEXTS) == ["a", "b", "c"]


def test_a_window_that_only_follows_comes_back_by_itself(nvim, home):
    open_own_session(nvim)
    nvim.command("Sidecar transcript")
    nvim.shows("no such items")
    nvim.lua("lines = {}; vim.cmd('autocmd User SidecarConnection lua table.insert(lines, sidecar.statusline())')")
    signal_daemon(home)
    nvim.wait("containing(events, 'SidecarChanged reconnect')")
    assert nvim.lua("return lines[1]").endswith("reconnecting…")
    with Agent(home) as agent:
        agent.talk(1)
    nvim.shows("Question 1")
    assert "reconnecting" not in nvim.status_line("3%")
    assert nvim.lua("return notices") == []


def test_an_idle_window_does_not_undo_a_stop_and_joins_the_next_daemon(nvim, home):
    open_own_session(nvim)
    stop_daemon(home)
    nvim.status_line("stopped")
    assert not running(home)
    with Agent(home) as agent:
        agent.talk(1)
    assert "stopped" not in nvim.status_line("3%")
    stop_daemon(home)
    nvim.status_line("stopped")
    nvim.command("Sidecar transcript")  # Real use starts it again.
    nvim.shows("Question 1")


def test_an_older_daemon_is_named_as_the_cause(following):
    following.lua("""
        local client = vim.lsp.get_clients({ name = "sidecar" })[1]
        local request = client.rpc.request
        client.rpc.request = function(method, ...) return request(method:gsub("overview", "unheard"), ...) end
    """)
    following.command("Sidecar context")
    following.shows("The running daemon is too old for this.")


def test_a_turns_lease_is_taken_again_unless_it_had_ended(nvim, home):
    def restart():
        nvim.lua("events = {}")
        signal_daemon(home)
        nvim.wait("containing(events, 'SidecarChanged reconnect')")
        return nvim.lua("return session:status().turnHeld")

    open_own_session(nvim)
    nvim.lua("assert(session:begin_turn())")
    assert restart()
    with Agent(home) as agent, pytest.raises(Refused, match="middle of a turn"):
        agent.talk(1)
    nvim.lua("assert(session:end_turn())")
    assert not restart()


def test_a_missing_program_says_how_to_install_it_and_is_tried_again(nvim):
    path = nvim.lua("local path = vim.env.PATH; vim.env.PATH = ''; return path")
    nvim.command("Sidecar open")
    assert "pipx install" in nvim.notice("`sidecar` was not found")
    assert nvim.lua("return select(2, sidecar.request('session/list')).reason") == "notInstalled"
    nvim.command("checkhealth sidecar")
    nvim.shows("ERROR `sidecar` was not found")
    nvim.lua("vim.env.PATH = ...", path)
    nvim.command("Sidecar open")
    nvim.notice("There are no sessions yet")


def test_a_program_in_the_current_folder_runs_only_if_cmd_names_its_path(nvim):
    nvim.lua("""
        vim.fn.writefile({ "#!/bin/sh", "touch ran", ("exec '%s' $1"):format(vim.fn.exepath("sidecar")) }, "sidecar")
        vim.fn.setfperm("sidecar", "rwx------")
        vim.env.PATH = ".:" .. vim.env.PATH -- As on Windows.
    """)
    assert nvim.lua("assert(sidecar.request('session/list')); return vim.fn.filereadable('ran')") == 0
    nvim.lua("sidecar.setup({ cmd = { './sidecar', 'connect' } }); vim.cmd('Sidecar import -h')")
    nvim.wait("vim.fn.filereadable('ran') == 1")


def test_a_program_that_keeps_failing_is_given_up_with_its_own_words(nvim):
    nvim.lua("sidecar.setup({ cmd = { 'sh', '-c', 'echo The disk is $((1 + 1)) full. >&2; exit 3' } })")
    failure = nvim.lua("return select(2, sidecar.request('session/list'))")
    assert failure["reason"] == "unavailable" and failure["message"].endswith("status 3. The disk is 2 full.")


def test_checkhealth_reports_the_daemon_and_the_sessions(following):
    following.command("checkhealth sidecar")
    report = following.shows("Following demo: ")
    assert "OK The daemon answers, version 0" in report and "ERROR" not in report
