"""The other window: an agent that owns the session `demo`, and whose model the test controls."""

import json
import threading

from tests.support.wire import CONNECT, TIMEOUT, Wire

MODEL = {"name": "small", "contextWindow": 8000, "maxOutputTokens": 0}
OPTIONS = {"triggerPercent": 80, "targetPercent": 55, "leadPercent": 30, "tailPercent": 5, "pruning": "off"}
SUMMARY = "The user asked about the parts of the importer, and each was checked."


class Agent:
    """Its model answers while `may_answer` is set, with `summary`. An empty summary is a failure."""

    def __init__(self, home):
        self.summary, self.asked, self.turns = SUMMARY, [], 0
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.wire = Wire.spawn(home, CONNECT, complete=self._complete)

    def call(self, method, **params):
        return self.wire.call(method, {"sessionId": "demo"} | params)

    def open(self, options=None, **params):
        defaults = {"dialect": "openai-chat", "model": MODEL, "title": "Fix the importer"}
        return self.call("session/open", **defaults | params, options=OPTIONS | (options or {}))

    def say(self, question, answer="Done."):
        messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        self.call("session/append", messages=messages)

    def talk(self, turns):
        """Turn n is the items 2n-1 and 2n, of about 250 tokens together."""
        for _ in range(turns):
            self.turns += 1
            self.say(f"Question {self.turns}: is this part right?", "I checked that part of the importer. " * 30)

    def read_file(self, path, text):
        """One turn of four items, of which the third is the file."""
        call = {"id": path, "type": "function", "function": {"name": "read", "arguments": json.dumps({"path": path})}}
        messages = [
            {"role": "user", "content": f"Look at {path}, and change nothing."},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": path, "content": text},
            {"role": "assistant", "content": "Done."},
        ]
        self.call("session/append", messages=messages)

    def pins(self, **params):
        return [(pin.get("itemId"), pin["text"]) for pin in self.call("session/status", **params)["pins"]]

    def texts(self, **params):
        return [message["content"] for message in self.call("transcript/read", **params)["messages"]]

    def _complete(self, params):
        self.asked.append(params)
        self.may_answer.wait(TIMEOUT)
        return {"text": self.summary, "stopReason": "stop"}

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.may_answer.set()
        self.wire.__exit__(*failure)


def open_own_session(nvim, **params):
    """Leaves it in the Lua global `session`."""
    defaults = {"sessionId": "demo", "dialect": "openai-chat", "model": MODEL}
    nvim.lua("_G.session = assert(sidecar.open(...))", defaults | params)
