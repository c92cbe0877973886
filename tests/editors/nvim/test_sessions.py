"""Telling sessions apart, noticing new ones, and starting one."""

import json
import re
import sys
from urllib.parse import urlsplit

import pytest

from sidecar.agents.registry import LAUNCHERS
from sidecar.process.address import running
from tests.editors.nvim.rig import Agent
from tests.importers import logs

pytestmark = pytest.mark.editor

WAITING = "#vim.api.nvim_get_proc_children(vim.fn.getpid()) > 0"


def test_the_list_is_a_live_tree_of_named_sessions(nvim, agent):
    nvim.command("Sidecar sessions")
    nvim.shows("There are no sessions yet")
    agent.open(title=None, agent="codex")
    agent.say("Why is the build red?")
    agent.open(sessionId="unrelated", title="Unrelated")
    agent.open(sessionId="child", title="Count the logs", parentId="demo")
    agent.call("session/fork")
    rows = nvim.shows("└ fork: Why is the build red?").splitlines()[3:7]
    starts = ["Unrelated", "Why is the build red?", "└ fork: Why", "└ subagent: Count the logs"]
    assert all(row.strip().startswith(start) for row, start in zip(rows, starts, strict=True)), rows
    assert "codex" in rows[1]


def test_a_session_is_renamed_deleted_and_followed_from_the_list(following, agent):
    agent.open(sessionId="other", title="Another task")
    agent.open(sessionId="third", title="A third")
    following.command("Sidecar sessions")
    following.lua("vim.ui.input = function(_, answer) answer('Renamed') end")
    following.press("r", on="Another task")
    following.press("D", on="Renamed")
    assert following.wait("asked and asked.prompt").startswith("Delete Renamed (other)")
    following.choose("Delete")
    following.wait("vim.fn.search('Renamed', 'nw') == 0")
    assert following.lua("return sidecar.current().id") == "demo"
    following.press("<CR>", on="A third")
    following.shows("Window · ")
    following.wait("sidecar.current().id == 'third'")


def test_setup_starts_no_daemon_and_a_session_in_this_folder_is_followed(nvim, home):
    here = nvim.lua("sidecar.setup(); return vim.fn.getcwd()")
    nvim.wait(WAITING)
    assert not running(home)
    with Agent(home) as agent:
        agent.open(sessionId="far", workspace=here + "-other")
        agent.open(title=None, workspace=here)
        nvim.notice("Following demo")
        agent.say("The first prompt")
        nvim.status_line("The first prompt")
        agent.open(sessionId="second", workspace=here)
        nvim.wait("containing(events, 'SidecarListed create')")
        assert nvim.lua("sidecar.request('session/list'); return sidecar.current().id") == "demo"
        nvim.lua("vim.cmd('Sidecar close'); sidecar.request('session/list'); events = {}")
        agent.talk(1)
        nvim.wait("containing(events, 'SidecarListed append')")
        assert nvim.lua("sidecar.request('session/list'); return sidecar.current()") is None


def test_run_passes_its_words_to_the_agent_and_to_no_shell(nvim):
    script = "import\\ os,sys;print('got',sys.argv[1:],'OPENAI_BASE_URL'in\\ os.environ)"
    nvim.command(f"Sidecar run --upstream http://127.0.0.1:9 -- {sys.executable} -c {script} $HOME a\\ b")
    nvim.shows("got ['$HOME', 'a b'] True")


def test_a_run_that_has_ended_awaits_no_session(following, agent):
    here = following.lua("vim.cmd('Sidecar run no-such-agent'); return vim.fn.getcwd()")
    following.wait("vim.fn.jobwait({ vim.bo.channel }, 0)[1] ~= -1")
    agent.open(sessionId="later", workspace=here)
    following.wait("vim.list_contains(events, 'SidecarListed create')")
    assert following.lua("return require('sidecar._sessions').joining") == 0
    assert following.lua("return sidecar.current().id") == "demo"


def test_proxy_copies_its_url_and_starts_only_once(nvim, agent):
    nvim.command("Sidecar proxy --port 0 --upstream http://127.0.0.1:9")
    url = re.search(r"Copied (\S+)\. ", nvim.notice("Copied"))[1]
    assert urlsplit(url).hostname == "127.0.0.1" and url in nvim.shows("http://").replace("\n", "")
    nvim.lua("vim.fn.setreg('\"', ''); vim.cmd('Sidecar proxy')")
    assert nvim.lua("return { vim.fn.getreg('\"'), vim.fn.winnr('$') }") == [url, 2]
    agent.open()  # Like the proxy's sessions, it has no workspace.
    nvim.notice("Following Fix the importer")


def test_import_finds_this_folders_logs_and_its_session_is_listed_and_followed(nvim, tmp_path):
    here = nvim.lua("vim.env.CODEX_HOME = ...; return vim.fn.getcwd()", str(tmp_path))
    (tmp_path / "sessions").mkdir()
    log = logs.lines(*logs.CODEX_LOG).replace('"/project"', json.dumps(here))
    (tmp_path / "sessions/rollout-1.jsonl").write_text(log)
    nvim.command("Sidecar sessions")
    nvim.press("<CR>", on=":Sidecar import")
    nvim.shows("Imported")
    nvim.command("wincmd p")
    assert "codex" in nvim.shows("● Répare le café")


def test_run_offers_every_installed_agent_that_the_program_knows(nvim, tmp_path):
    for name in LAUNCHERS:
        (tmp_path / name).touch(0o700)
    nvim.lua("vim.env.PATH = ...; vim.cmd('Sidecar run')", str(tmp_path))
    assert nvim.choose(None) == sorted(LAUNCHERS)


def test_the_demo_is_followed_in_place_of_the_current_session(following):
    following.command("Sidecar demo --fast")
    following.notice("Following Demo")
    following.shows("SMTP_PORT is 25")
