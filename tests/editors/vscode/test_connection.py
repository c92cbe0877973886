"""Finding the program, and coming back when the daemon dies."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.editors.faults import losing_a_reply, signal_daemon
from tests.editors.vscode.agent import Session, connect, turn
from tests.support.places import SIDECAR, isolated_environment
from tests.support.vscode import EDITOR_TEST, eventually, press, script
from tests.support.wire import Refused

pytestmark = EDITOR_TEST


def test_the_window_comes_back_and_follows_on_after_the_daemon_is_killed(vscode, window, session):
    window.command("sidecar.openTranscript")
    signal_daemon(vscode.home)
    eventually(lambda: session.wire.ended)
    with connect(vscode.home) as wire:
        again = Session(wire, session.id)
        for number in (9, 10):
            again("session/append", messages=turn(number, words=600))
            window.document(f"Answer {number}")
            expect(window.status).to_have_text(f"{session.title} · {again.percent()}")
    expect(window.notifications()).to_contain_text("No new notifications")


def test_a_message_whose_reply_died_with_the_daemon_is_stored_once(vscode, window, session, tmp_path):
    lost = tmp_path / "lost"
    relay = shlex.join(losing_a_reply(lost))
    with window.program(script(tmp_path / "relay", f"exec {relay}")):
        window.run("await (state.client = sidecar.connect()).request('turn/begin', args)", sessionId=session.id)
        append = "state.append = state.client.request('session/append', args)"
        window.run(append, sessionId=session.id, messages=[{"role": "user", "content": "Only once"}])
        eventually(lost.exists)
        assert session.contents()[-1] == "Only once"
        signal_daemon(vscode.home)

        assert window.run("return (await state.append).itemIds") == [17]
        with connect(vscode.home) as wire:
            again = Session(wire, session.id)
            assert again.contents().count("Only once") == 1
            with pytest.raises(Refused, match="middle of a turn"):
                again("session/append", messages=turn(9))
        window.run("state.client.dispose()")


def test_a_request_that_is_not_safe_to_repeat_says_that_it_was_lost(vscode, window, session, model):
    with model.held():
        window.command("sidecar.compact", wait=False)
        window.type("Compact", "")
        eventually(lambda: model.calls)
        signal_daemon(vscode.home)
        window.notification("The daemon went away during context/compact")


@pytest.mark.parametrize(
    ("line", "advice"),
    [(None, "Install it with"), ("echo 'No module named sidecar' >&2; exit 1", "No module named sidecar")],
    ids=["missing", "broken"],
)
def test_a_program_that_does_not_run_is_explained(window, tmp_path, line, advice):
    path = tmp_path / "sidecar"
    with window.program(script(path, line) if line else path):
        expect(window.status).to_have_text("Sidecar offline")
        window.command("sidecar.follow")
        window.notification(advice)
        expect(window.notifications().locator(".monaco-list-row")).to_have_count(1)  # aria-setsize can be stale.


def test_a_workspace_cannot_choose_the_program(window):
    ran = window.folder / "ran"
    theirs = script(window.folder / "bin-of-the-workspace/sidecar", f"touch {ran}")
    settings = window.folder / ".vscode/settings.json"
    # The second setting shows when the file has been read.
    settings.write_text(json.dumps({"sidecar.path": theirs, "sidecar.followOnStartup": False}))
    try:
        eventually(lambda: window.run("return !vscode.workspace.getConfiguration('sidecar').followOnStartup"))
        window.run("const client = sidecar.connect(); await client.request('session/list', {}); client.dispose()")
        with window.program("./bin-of-the-workspace/sidecar"):
            expect(window.status).to_have_text("Sidecar offline")
        assert not ran.exists()
    finally:
        settings.write_text("{}")
        eventually(lambda: window.run("return vscode.workspace.getConfiguration('sidecar').followOnStartup"))


def test_a_program_that_is_not_on_the_path_leads_to_its_setting(window):
    with window.program("no-such-sidecar"):
        window.command("sidecar.sessions.focus")
        expect(window.page.locator(".welcome-view-content:visible")).to_contain_text("could not be started")
        window.command("sidecar.follow")
        error = window.notification("it is not on the PATH")
        expect(error).not_to_contain_text("ENOENT")
        press(error, "Open Settings")
        expect(window.page.locator('.settings-editor [data-key="sidecar.path"]')).to_be_visible()


def test_an_idle_window_leaves_a_stopped_daemon_alone_and_joins_the_next(vscode, window, session, tmp_path):
    calls = tmp_path / "calls"

    def stop():
        calls.write_text("")
        subprocess.run([SIDECAR, "stop"], env=isolated_environment(vscode.home), check=True, capture_output=True)
        expect(window.status).to_have_text("Sidecar stopped")
        eventually(calls.read_text)

    with window.program(script(tmp_path / "noting", f'echo "$@" >> {calls}; exec {SIDECAR} "$@"')):
        eventually(calls.exists)
        window.command("sidecar.showContext")
        window.command("sidecar.openTranscript")
        expect(window.context).to_contain_text("8 turns")
        stop()
        with connect(vscode.home) as wire:
            assert calls.read_text().startswith("connect --wait\n")
            Session(wire, session.id)("session/append", messages=turn(9))
            window.document("Answer 9")
            expect(window.context).to_contain_text("9 turns")
        stop()
        window.command("sidecar.preview")
        expect(window.status).to_contain_text(session.title)


def test_an_older_daemon_is_named_as_the_cause_and_still_lists_sessions(window, session, tmp_path):
    older = shlex.join([sys.executable, str(Path(__file__).with_name("older_daemon.py")), SIDECAR, "connect"])
    with window.program(script(tmp_path / "older", f"exec {older}")):
        window.command("sidecar.showContext")
        expect(window.context).to_contain_text("too old")
        session("session/append", messages=turn(9))
        expect(window.row(session.title)).to_contain_text("9 turns")
        window.command("sidecar.preview")
        window.document("too old")
