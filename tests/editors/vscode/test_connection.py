"""Finding the program, and coming back when the daemon dies."""

import json
import shlex

import pytest
from playwright.sync_api import expect

from tests.editors.faults import losing_a_reply, signal_daemon
from tests.editors.vscode.agent import Session, connect, turn
from tests.support.vscode import EDITOR_TEST, eventually
from tests.support.wire import Refused

pytestmark = EDITOR_TEST


def script(path, line):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return str(path)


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
    expect(window.notifications()).to_have_count(0)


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
        expect(window.notifications()).to_have_count(1)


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
