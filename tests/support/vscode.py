"""The packaged extension in code-server, with Chromium pages for windows and a real daemon behind them."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import OFFLINE_FLAGS, chromium
from tests.support.conda import conda_tool
from tests.support.places import ROOT, SIDECAR, isolated_environment

EXTENSION = ROOT / "clients/vscode"
PROBE = ROOT / "tests/editors/vscode/probe"
PATIENCE_S = int(os.environ.get("SIDECAR_TEST_PATIENCE_S", "120"))
# Whichever test comes first pays for installing, building and starting everything.
EDITOR_TEST = [pytest.mark.editor, pytest.mark.timeout(1200)]
TIDYING = (
    "workbench.action.closeQuickOpen",
    "notifications.clearAll",
    "notifications.hideList",
    "workbench.action.closeAllEditors",
)
SETTINGS = {
    "editor.accessibilitySupport": "off",
    "extensions.autoCheckUpdates": False,
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "terminal.integrated.gpuAcceleration": "off",
    "telemetry.telemetryLevel": "off",
    "window.commandCenter": False,
    "window.title": "${rootName}",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "workbench.tips.enabled": False,
}


def eventually(probe, accept=bool):
    """Asks `probe` until `accept` likes its answer, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while not accept(answer := probe()):
        assert time.monotonic() < deadline, f"Timed out. The last answer was {answer!r:.2000}"
        time.sleep(0.1)
    return answer


def press(within, label):
    within.get_by_role("button", name=label).first.click()


def script(path, line):
    """Writes a shell script, to stand where `sidecar` does."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return str(path)


def npm(*arguments):
    """Runs in the extension's folder, with the Node.js that comes with code-server."""
    installed = EXTENSION / "node_modules/.package-lock.json"
    is_current = installed.exists() and installed.stat().st_mtime >= (EXTENSION / "package-lock.json").stat().st_mtime
    if not is_current:
        _run(["npm", "ci", "--no-audit", "--no-fund"], os.environ)
    _run(["npm", *arguments], os.environ)


@cache
def vsix():
    npm("run", "package")
    return EXTENSION / "context-sidecar.vsix"


@contextmanager
def running_vscode(home=None):
    """Yields a `VSCode`, and ends all that it started, the daemon in `home` included."""
    with ExitStack() as stack:
        # Not under pytest's folders, whose paths are too long for a socket.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vscode-", ignore_cleanup_errors=True)))
        home = home or root / "home"
        environment = isolated_environment(
            home,
            EXTENSIONS_GALLERY="{}",
            HOME=str(root),  # So that nothing finds the user's own program or agents' logs.
            PATH=f"{Path(SIDECAR).parent}:{os.environ['PATH']}",
            TMPDIR=str(root),
            VSCODE_CLI="1",  # Keeps this PATH, which a login shell would replace.
            XDG_CONFIG_HOME=str(root),
            XDG_DATA_HOME=str(root),
        )
        stack.callback(subprocess.run, [SIDECAR, "stop"], env=environment, capture_output=True)
        url = stack.enter_context(_code_server(root, environment))
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=chromium(), args=list(OFFLINE_FLAGS))
        stack.callback(browser.close)
        expect.set_options(timeout=PATIENCE_S * 1000)
        yield VSCode(root, home, url, browser)


class VSCode:
    def __init__(self, root, home, url, browser):
        self.root, self.home, self._url, self._browser = root, home, url, browser

    def open(self, name):
        """A new window on the folder `root / name`."""
        folder = self.root / name
        (folder / ".vscode").mkdir(parents=True, exist_ok=True)
        (folder / ".vscode/settings.json").write_text("{}")
        page = self._browser.new_page(
            viewport={"width": 1280, "height": 760}, permissions=["clipboard-read", "clipboard-write"]
        )
        page.set_default_timeout(PATIENCE_S * 1000)
        return Window(page, folder, f"{self._url}/?folder={folder}")


class Window:
    """What a user sees and does, and `run` for what another extension does."""

    def __init__(self, page, folder, url):
        self.page, self.folder = page, folder
        self._socket = folder.with_suffix(".sock")
        self.status = page.locator('[id="context-sidecar.context-sidecar.usage"]')
        self.tree = page.locator(".sidebar .monaco-list-row")
        self.choices = page.locator(".quick-input-widget:visible .quick-input-list .monaco-list-row")
        self.dialog = page.locator(".monaco-dialog-box")
        self.editor = page.locator(".editor-instance .view-lines")
        self.lenses = page.locator(".codelens-decoration a")
        self.context = page.frame_locator("iframe.webview").frame_locator("#active-frame").locator("main")
        self._socket.unlink(missing_ok=True)
        page.goto(url)
        self._await_extensions()

    def reload(self):
        """By the command, which saves the window's state first."""
        self._socket.unlink()
        self.palette("Developer: Reload Window")
        self._await_extensions()

    def _await_extensions(self):
        eventually(self._socket.exists)
        expect(self.status).to_be_visible()

    def run(self, body, **args):
        """Runs JavaScript in the probe extension, with `vscode`, `sidecar` (the API), `state` and `args` in scope."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE_S)
            connection.connect(str(self._socket))
            connection.sendall(json.dumps({"body": body, "args": args}).encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                answer = json.load(stream)
        assert "error" not in answer, answer["error"]
        return answer.get("value")

    def command(self, name, *arguments, wait=True):
        """A command that asks the user something needs `wait=False`."""
        call = "vscode.commands.executeCommand(args.name, ...args.values)"
        self.run(f"await {call}" if wait else call, name=name, values=arguments)

    def palette(self, title):
        self.page.keyboard.press("F1")
        expect(self.choices.first).to_be_visible()
        self.page.locator(".quick-input-box input").fill(f">{title}")
        self.choose(title)

    def configure(self, name, value):
        """Changes a setting of the user's; None removes it."""
        body = "await vscode.workspace.getConfiguration('sidecar').update(args.name, args.value ?? undefined, true)"
        self.run(body, name=name, value=value)

    @contextmanager
    def program(self, path):
        """Sets `sidecar.path` for a while."""
        self.configure("path", str(path))
        try:
            yield
        finally:
            self.configure("path", None)
            expect(self.status.locator(".codicon-layers")).to_be_visible()

    def follow(self, session_id):
        self.run("await sidecar.follow(args.id)", id=session_id)

    def type(self, title, text, *, enter=True):
        """Into the input box or picker that has this title."""
        expect(self.prompt()).to_contain_text(title)
        field = self.page.locator(".quick-input-box input")
        field.fill(text)
        if enter:
            box = self.prompt().and_(self.page.get_by_text(self.prompt().inner_text(), exact=True))
            field.press("Enter")
            expect(box).to_be_hidden()  # It may still be checking the text, and a change of focus would cancel it.

    def choose(self, text):
        self.choices.filter(has_text=text).first.click()

    def row(self, text):
        self.page.mouse.move(0, 0)  # A pointer that rests on a row opens a tooltip, which covers the next one.
        return self.tree.filter(has_text=text).first

    def prompt(self):
        """The title of the input box or picker."""
        return self.page.locator(".quick-input-widget:visible .quick-input-title")

    def notifications(self):
        """Opens their list, since a toast would go away before a slow machine has looked at it."""
        self.command("notifications.showList")
        return self.page.locator(".notifications-center")

    def notification(self, text):
        found = self.notifications().locator(".monaco-list-row", has_text=text).first
        expect(found).to_be_visible()
        return found

    def document(self, containing=""):
        """Waits until the active editor holds that text. Returns its `uri`, `language`, `text` and `selected` text."""
        return eventually(self.active_document, lambda found: found and containing in found["text"])

    def open_document(self, session_id, name, containing=""):
        uri = f"sidecar://session/{session_id}/{name}"
        self.run("await vscode.commands.executeCommand('vscode.open', vscode.Uri.parse(args.uri))", uri=uri)
        return eventually(
            lambda: self.document(containing), lambda found: (found["uri"], found["language"]) == (uri, "sidecar")
        )

    def provided(self, feature, uri, field):
        """That field of each `Link`, `FoldingRange` or `DocumentSymbol` that the editor has for a document."""
        body = """const uri = vscode.Uri.parse(args.uri);
        const found = await vscode.commands.executeCommand(`vscode.execute${args.feature}Provider`, uri);
        return found.map((each) => String(each[args.field]))"""
        return self.run(body, feature=feature, uri=uri, field=field)

    def active_document(self):
        return self.run("""
            const editor = vscode.window.activeTextEditor;
            if (!editor) return null;
            const { document, selection } = editor;
            return {
                uri: document.uri.toString(), language: document.languageId,
                text: document.getText(), selected: document.getText(selection),
            };
        """)

    def tidy(self):
        """Leaves no dialog, picker, notification or editor open."""
        if self.dialog.count():
            self.page.keyboard.press("Escape")
        for name in TIDYING:
            self.command(name)


def _run(command, environment):
    done = subprocess.run(
        command, cwd=EXTENSION, env=_with_tools(environment), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"


def _with_tools(environment):
    folder = conda_tool("code-server")
    return {**environment, "PATH": f"{folder / 'bin'}:{environment['PATH']}"}


@contextmanager
def _code_server(root, environment):
    (root / "data/User").mkdir(parents=True)
    (root / "data/User/settings.json").write_text(json.dumps(SETTINGS))
    shutil.copytree(PROBE, root / "extensions/tests.probe-0.0.0")
    command = ["code-server", "--user-data-dir", root / "data", "--extensions-dir", root / "extensions"]
    _run([*command, "--install-extension", vsix()], environment)
    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--enable-proposed-api", "tests.probe"]
    command += ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust", "--disable-proxy"]
    log = root / "code-server.log"
    with log.open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, env=_with_tools(environment), start_new_session=True, **streams)
    try:
        listening = re.compile(r"listening on (http://127\.0\.0\.1:\d+)")
        yield listening.search(eventually(log.read_text, listening.search))[1]
    finally:
        # The whole group, since extension hosts outlive their windows and would start the daemon again.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
