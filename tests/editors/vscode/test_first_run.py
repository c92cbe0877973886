"""The commands that start `sidecar` in a terminal."""

import json
import socket
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect

from tests.agents.provider import Provider
from tests.agents.streams import Reply
from tests.editors.vscode.agent import Session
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
        window.choose("Another command")
        expect(window.page.locator(".quick-input-message")).to_contain_text("as you would type it")
        window.type("Run an agent", "sh -c 'echo $OPENAI_BASE_URL > base-url'")
        eventually(lambda: noted.exists() and noted.read_text().startswith("http://127.0.0.1:"))
        expect(window.status).to_contain_text(Session.create(wire, workspace=str(window.folder)).title)


def test_the_proxys_url_is_copied_and_serves_until_its_terminal_closes(window, session):
    with Provider(socket.create_server(("127.0.0.1", 0)), lambda _: Reply("Hello."), 100_000).running() as provider:
        window.command("sidecar.copyProxyUrl", wait=False)
        window.type("Start the proxy", provider.url)
        message = window.notification("Copied")
        url = window.run("return vscode.env.clipboard.readText()")
        expect(message).to_contain_text(url)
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


def test_the_demo_is_followed_as_it_plays(window, session):
    window.command("sidecar.demo")
    followed = eventually(lambda: window.run("return sidecar.followed"), lambda found: found.startswith("demo-"))
    window.command("sidecar.showContext")
    expect(window.context.locator(".handover")).to_contain_text("Kept word for word")
    assert Session(session.wire, followed)("session/status")["compactions"]
