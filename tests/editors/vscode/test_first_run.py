"""The commands that start `sidecar` in a terminal."""

import json
import socket
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect

from sidecar.agents.registry import LAUNCHERS
from tests.agents.provider import Provider
from tests.agents.streams import Reply
from tests.editors.vscode.agent import Session
from tests.importers.logs import claude_block, claude_user, lines, text
from tests.support.places import SIDECAR
from tests.support.vscode import EDITOR_TEST, eventually, script

pytestmark = EDITOR_TEST


@pytest.fixture(autouse=True)
def _closing_terminals(window):
    yield
    window.run("vscode.window.terminals.forEach((terminal) => terminal.dispose())")
    window.command("workbench.action.closePanel")


def test_an_agent_runs_in_the_workspace_and_its_session_is_followed(window, session, wire, tmp_path):
    noted = window.folder / "base-url"
    with window.program(script(tmp_path / "it's here/sidecar", f'exec {SIDECAR} "$@"')):
        window.command("sidecar.runAgent", wait=False)
        expect(window.choices.locator(".label-description")).to_contain_text([*LAUNCHERS, "your own arguments"])
        window.choose("Another command")
        expect(window.page.locator(".quick-input-message")).to_contain_text("as you would type it")
        window.type("Run an agent", "sh -c 'echo $OPENAI_BASE_URL > base-url'")
        eventually(lambda: noted.exists() and noted.read_text().startswith("http://127.0.0.1:"))
        expect(window.status).to_contain_text(Session.create(wire, workspace=str(window.folder)).title)


def test_the_proxys_url_is_copied_and_serves_until_its_terminal_closes(window, session):
    with Provider(socket.create_server(("127.0.0.1", 0)), lambda _: Reply("Hello."), 100_000).running() as provider:
        window.command("sidecar.copyProxyUrl", wait=False)
        window.type("Start the proxy", provider.url)
        window.notification("Copied")
        url = window.run("return vscode.env.clipboard.readText()")
        assert url.startswith("http://127.0.0.1:")
        body = {"model": "m", "messages": [{"role": "user", "content": "Good morning"}]}
        request = urllib.request.Request(
            f"{url}/v1/chat/completions", json.dumps(body).encode(), {"content-type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            assert b"Hello." in reply.read()
    expect(window.status).to_contain_text("Good morning")

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", urllib.parse.urlsplit(url).port))

    window.command("workbench.action.terminal.kill")
    eventually(is_closed)


def test_a_proxy_that_cannot_start_says_why(window):
    window.command("sidecar.copyProxyUrl", wait=False)
    window.type("Start the proxy", "not an address")
    expect(window.notification("The proxy did not start")).to_contain_text("upstream")


def test_this_workspaces_logs_are_imported_and_no_others(vscode, window, session):
    logs = vscode.root / ".claude/projects/any"
    logs.mkdir(parents=True)
    for name, folder in (("another", "/elsewhere"), ("this", window.folder)):
        records = claude_user(f"A task of {name} folder", cwd=str(folder)), claude_block("r1", text("Done."))
        (logs / f"{name}.jsonl").write_text(lines(*records))
    window.command("sidecar.sessions.focus")
    window.command("sidecar.importLogs")
    expect(window.page.locator(".terminal-wrapper.active")).to_contain_text("1 log: 1 new")
    expect(window.status).to_contain_text("A task of this folder")
    expect(window.row("A task of this folder")).to_contain_text("claude")


def test_the_demo_is_followed_as_it_plays(window, session):
    window.command("sidecar.demo")
    followed = eventually(lambda: window.run("return sidecar.followed"), lambda found: found.startswith("demo-"))
    window.command("sidecar.showContext")
    expect(window.context.locator(".handover")).to_contain_text("Kept word for word")
    assert Session(session.wire, followed)("session/status")["compactions"]
