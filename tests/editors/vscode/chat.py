"""The chat view, and the probe's scripted model behind it."""

from playwright.sync_api import expect

from tests.editors.vscode.agent import Session


class Chat:
    def __init__(self, window, wire):
        self.window, self.wire = window, wire
        self.answer = window.page.locator(".interactive-item-container.interactive-response").last

    @classmethod
    def started(cls, window, wire):
        window.command("workbench.action.chat.open", {"mode": "ask"})
        window.command("workbench.action.chat.newChat")
        return cls(window, wire)

    def script(self, *replies):
        self.window.run("state.replies = args.replies; state.requests = []", replies=replies)

    def send(self, text, *replies):
        self.script(*replies)
        self.window.command("workbench.action.chat.open", {"query": f"@sidecar {text}", "isPartialQuery": True})
        self.window.page.keyboard.press("Enter")

    def say(self, text, *replies, shows=None):
        """Waits until the view shows `shows`, or the last reply. Returns the requests that the model got."""
        self.send(text, *replies)
        return self.finished(shows or replies[-1]["text"])

    def finished(self, shows):
        expect(self.answer).to_contain_text(shows)
        expect(self.answer).not_to_contain_class("chat-response-loading")
        return self.window.run("return state.requests")

    @property
    def session(self):
        return Session(self.wire, self.window.run("return sidecar.followed"))
