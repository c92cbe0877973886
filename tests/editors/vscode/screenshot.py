"""`python -m tests.editors.vscode.screenshot` makes the pictures in docs/images, from a scripted conversation."""

import itertools

from playwright.sync_api import expect

from tests.editors.vscode.agent import Model, Session, connect, tool_round, turns
from tests.support.places import ROOT
from tests.support.vscode import press, running_vscode

FAILURE = "FAILED tests/test_upload.py::test_retry\nTimeoutError: no answer after 2.5 s\n1 failed, 41 passed"
SUMMARY = (
    "The user wants test_retry in tests/test_upload.py to stop failing. It fails with a TimeoutError, because "
    "upload/retry.py sleeps on the real clock. The plan is to pass a clock in."
)
EDIT = {
    "path": "upload/retry.py",
    "old_string": "def retry(attempts):\n    for delay in delays(attempts):\n        time.sleep(delay)",
    "new_string": "def retry(attempts, clock=time):\n    for delay in delays(attempts):\n        clock.sleep(delay)",
}


def read(number, path, functions):
    names = itertools.cycle(["send", "resume", "verify", "finish", "abort"])
    source = "".join(
        f"def {next(names)}_part(part):\n    for delay in delays({count}):\n        time.sleep(delay)\n\n"
        for count in range(3, functions + 3)
    )
    return tool_round(number, "read_file", {"path": path}, source)


def conversation(wire):
    Session.create(wire, turns(14, words=600), title="Port the parser", agent="codex")
    session = Session.create(wire, title="Flaky upload test", sessionId="upload", agent="claude", window=32_000)
    earlier = [
        {"role": "user", "content": "test_retry fails now and then. Find out why."},
        *tool_round(1, "bash", {"command": "pytest tests/test_upload.py"}, FAILURE),
        *read(2, "upload/retry.py", 560),
        *read(3, "upload/queue.py", 430),
        {"role": "assistant", "content": "The cause is that retry() sleeps on the real clock. I will pass a clock in."},
        {"role": "user", "content": "Go ahead, but never touch migrations/."},
        *read(4, "upload/client.py", 260),
    ]
    session("session/append", messages=earlier)
    session("context/prepare", system="You are a careful coding agent. " * 300, tools=session("recall/tools")["tools"])
    session("context/compact")
    later = [
        *read(5, "tests/test_upload.py", 380),
        {"role": "user", "content": "Keep the real clock as the default."},
        *tool_round(6, "edit_file", EDIT, "Edited upload/retry.py"),
        *tool_round(7, "bash", {"command": "pytest tests/test_upload.py"}, "42 passed in 0.31s"),
    ]
    session("session/append", messages=later)
    Session.create(wire, turns(2), title="Find other sleeps", parentId=session.id)
    return session


def main():
    with running_vscode() as vscode:
        window = vscode.open("uploader")
        window.page.set_viewport_size({"width": 1280, "height": 900})

        def shoot(name, theme):
            update = "await vscode.workspace.getConfiguration('workbench').update('colorTheme', args.name, true)"
            window.run(update, name=f"{theme} Modern")
            expect(window.page.locator(".monaco-workbench")).to_contain_class("vs" if theme == "Light" else "vs-dark")
            window.page.wait_for_timeout(3000)  # Nothing says when the colours are there.
            window.page.screenshot(path=ROOT / f"docs/images/{name}.png")

        window.command("sidecar.sessions.focus")
        expect(window.page.get_by_role("button", name="See the Demo")).to_be_visible()
        shoot("vscode-first-run", "Dark")

        with connect(vscode.home, Model(SUMMARY)) as wire:
            window.follow(conversation(wire).id)
        expect(window.context).to_contain_text("Largest files")
        sash = window.page.locator(".sidebar").bounding_box()
        window.page.mouse.move(sash["x"] + sash["width"], 400)
        window.page.mouse.down()
        window.page.mouse.move(460, 400)
        window.page.mouse.up()
        window.command("sidecar.openTranscript")
        window.status.hover()
        expect(window.page.locator(".monaco-hover:visible")).to_contain_text("Tool results")
        shoot("vscode", "Dark")

        window.command("sidecar.preview")
        press(window.context.locator(".handover"), "upload/retry.py")
        window.context.get_by_role("button", name="Open segment").scroll_into_view_if_needed()
        shoot("vscode-light", "Light")


if __name__ == "__main__":
    main()
