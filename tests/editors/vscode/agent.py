"""An agent in another program, whose sessions the editors look at."""

import itertools
import json
import threading
from contextlib import contextmanager

from tests.support.wire import CONNECT, Wire

SUMMARY = "The user asked about the retry logic several times, and the assistant explained how it backs off."
OPTIONS = {"triggerPercent": 90, "leadPercent": 10, "targetPercent": 55, "tailPercent": 2, "pruning": "off"}
_numbers = itertools.count(1)


def turn(number, words=120):
    return [
        {"role": "user", "content": f"Question {number} on the retry logic"},
        {"role": "assistant", "content": f"Answer {number}: " + "it backs off and tries again. " * (words // 6)},
    ]


def turns(count, words=120):
    return [message for number in range(1, count + 1) for message in turn(number, words)]


def tool_round(number, name, arguments, result):
    call = {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


class Model:
    """Writes summaries: `text`, once `released` is set. `calls` is what it was asked."""

    def __init__(self, text=SUMMARY):
        self.text, self.calls, self.released = text, [], threading.Event()
        self.released.set()

    def __call__(self, params):
        self.calls.append(params)
        self.released.wait()
        return {"text": self.text, "stopReason": "stop"}

    @contextmanager
    def held(self):
        self.released.clear()
        try:
            yield
        finally:
            self.released.set()


class Session:
    """Calling it sends a request about this session."""

    def __init__(self, wire, session_id):
        self.wire, self.id = wire, session_id

    @classmethod
    def create(cls, wire, messages=(), *, title=None, window=20_000, options=None, **more):
        session = cls(wire, more.pop("sessionId", None) or f"s{next(_numbers)}x")
        session.title = title or f"Task {session.id}"
        model = {"name": "demo-model", "contextWindow": window, "maxOutputTokens": 0}
        options = OPTIONS | (options or {})
        session("session/open", dialect="openai-chat", model=model, title=session.title, options=options, **more)
        if messages:
            session("session/append", messages=messages)
        return session

    def __call__(self, method, **params):
        return self.wire.call(method, {"sessionId": self.id, **params}, timeout=90)

    def contents(self):
        return [message["content"] for message in self("transcript/read")["messages"]]

    def pins(self):
        return [pin.get("itemId") or pin["text"] for pin in self("session/status")["pins"]]

    def percent(self):
        usage = self("session/status")["usage"]
        return f"{int(100 * usage['used'] / usage['size'] + 0.5)}%"


def connect(home, model=None):
    return Wire.spawn(home, CONNECT, complete=model)
