"""`python -m tests.editors.vscode.screenshot` makes docs/images/vscode.png, with a scripted conversation."""

import json

from playwright.sync_api import expect

from tests.editors.vscode.agent import Model, Session, connect, turns
from tests.editors.vscode.chat import Chat
from tests.support.places import ROOT
from tests.support.vscode import running_vscode

TITLE = "Flaky upload test"
FAILURE = "FAILED tests/test_upload.py::test_retry\nTimeoutError: no answer after 2.5 s\n1 failed, 41 passed"
SUMMARY = (
    "The user wants test_retry in tests/test_upload.py to stop failing. It fails with a TimeoutError, because "
    "upload/retry.py sleeps on the real clock. The plan is to pass a clock in."
)


def tool_round(number, name, arguments, result):
    call = {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def main():
    with running_vscode() as vscode, connect(vscode.home, Model(SUMMARY)) as wire:
        Session.create(wire, turns(14, words=600), title="Port the parser")
        Session.create(wire, turns(3), title="Release notes")
        work = [
            {"role": "user", "content": "test_retry fails now and then. Find out why."},
            *tool_round(1, "bash", {"command": "pytest tests/test_upload.py"}, FAILURE),
            *tool_round(2, "read_file", {"path": "upload/retry.py"}, "time.sleep(delay)  # the real clock\n" * 90),
            {"role": "assistant", "content": "It sleeps on the real clock. I will pass a clock in."},
            {"role": "user", "content": "Go ahead."},
            *tool_round(3, "read_file", {"path": "upload/client.py"}, "retry(send, attempts=5)\n" * 80),
        ]
        session = Session.create(wire, work, title=TITLE, sessionId="upload")
        session("session/pin", text="Never touch migrations/")
        session("context/compact")
        session("session/append", messages=turns(6, words=300))
        session("context/compact")
        session("session/append", messages=turns(9, words=600))

        window = vscode.open("uploader")
        window.follow(session.id)
        chat = Chat.started(window, wire)
        search = {"id": "call_4", "name": "recall_search", "input": {"query": "TimeoutError"}}
        answer = "`test_retry` raised `TimeoutError: no answer after 2.5 s` (item 3)."
        chat.say("/join What was the first error, exactly?", {"call": search}, {"text": answer}, shows="item 3")
        window.command("sidecar.sessions.focus")
        window.row("Segment 1").click()
        expect(window.editor.locator(".mtkb").first).to_contain_text("Segment")  # Bold once the colours are there.
        window.page.mouse.move(640, 10)
        window.page.screenshot(path=ROOT / "docs/images/vscode.png")


if __name__ == "__main__":
    main()
