"""A small fake editor: windows on a real daemon, an agent's conversation, and a scripted summarizer."""

import itertools
import json
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, suppress

import pytest

from sidecar.recall import flat_file
from sidecar.storage.compression import decompress
from tests.support import checkers
from tests.support.checkers.builders import BUILDERS
from tests.support.places import SIDECAR, isolated_environment
from tests.support.wire import CONNECT, TIMEOUT, Refused, Wire

TASK = "Find the cause of INC-42, and fix it."
SUMMARY = "The agent has read several files in search of the cause."
WINDOW = 20_000
# Spelled out, so that no test moves with a default.
OPTIONS = {"triggerPercent": 80, "targetPercent": 55, "leadPercent": 10, "tailPercent": 12, "pruning": "off"}


def prose(tokens):
    return "and so it goes on " * (tokens // 5)


def text_of(value):
    return json.dumps(value, ensure_ascii=False)


def model_of(window, name="test-model"):
    return {"name": name, "contextWindow": window, "maxOutputTokens": 0}


def until(condition):
    """For what no message announces. Returns the condition's first true value."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "Timed out."
        time.sleep(0.01)
    return value


def refused(reason, call, *arguments, **params):
    with pytest.raises(Refused) as caught:
        call(*arguments, **params)
    assert caught.value.reason == reason, caught.value.message
    return caught.value


def files_holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in unpacked(path)]


def unpacked(path):
    """A file's bytes, followed by what can be decompressed of them."""
    data = path.read_bytes()
    with suppress(ValueError, flat_file.Unusable):
        if ".zst" in path.suffixes:
            data += decompress(data)
        for block in flat_file.blocks(path) if ".flat" in path.suffixes else ():
            data += decompress(block.data)
    return data


class Summarizer:
    """Gives its answers in order, and the last one from then on. An answer is a text, a whole result or an error."""

    def __init__(self, *answers, held=False):
        self.calls = []
        self._answers = list(answers or [SUMMARY])
        self._free = threading.Event()
        if not held:
            self.release()

    def __call__(self, params):
        answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        self.calls.append(params)
        self._free.wait()
        if isinstance(answer, Exception):
            raise answer
        return {"text": answer, "stopReason": "stop"} if isinstance(answer, str) else answer

    def will_answer(self, *answers):
        self._answers = list(answers)

    def hold(self):
        self._free.clear()

    def release(self):
        self._free.set()

    def call(self, number):
        """Waits for that call, counting from 1."""
        until(lambda: len(self.calls) >= number)
        return self.calls[number - 1]


class Daemon:
    """A shared daemon in its own home, and a context manager. Its windows go through `sidecar connect`."""

    def __init__(self, home, config=None):
        self.home = home
        self.process = None
        self._windows = ExitStack()
        if config is not None:
            self.configure(config)

    def configure(self, config):
        draft = self.home / "config.new"
        draft.write_text(config)
        draft.replace(self.home / "config.toml")

    def start(self):
        environment = isolated_environment(self.home)
        self.process = subprocess.Popen([SIDECAR, "serve"], env=environment, stderr=subprocess.PIPE)
        assert self.process.stderr.readline().startswith(b"Listening on ")

    def window(self, summarizer=None, **options):
        if summarizer:
            self._windows.callback(summarizer.release)
        return self._windows.enter_context(Wire.spawn(self.home, CONNECT, complete=summarizer, **options))

    def chat(self, summarizer=None, **options):
        """A new session in a new window."""
        return Chat.create(self.window(summarizer), **options)

    def close_windows(self):
        self._windows.close()

    def crash(self):
        with self.process:
            self.process.kill()
        self.close_windows()

    def restart(self):
        self.crash()
        self.start()

    def folder(self, chat):
        return self.home / "sessions" / chat.id

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()


class Chat:
    """One session as one window sees it. Each request that it prepares is checked."""

    _rounds = itertools.count(1000)

    def __init__(self, wire, session_id, dialect="openai-chat"):
        self.wire, self.id, self.dialect = wire, session_id, dialect
        self.build = BUILDERS[dialect]

    @classmethod
    def create(cls, wire, *, window=WINDOW, model="test-model", dialect="openai-chat", task=TASK, **options):
        chat = cls(wire, uuid.uuid4().hex, dialect)
        chat.call("session/open", dialect=dialect, model=model_of(window, model), options=OPTIONS | options)
        if task:
            chat.say(task)
        return chat

    def seen_from(self, wire):
        other = Chat(wire, self.id, self.dialect)
        other.call("session/open")
        return other

    def start(self, method, **params):
        return self.wire.start(method, {"sessionId": self.id} | params)

    def call(self, method, **params):
        return self.wire.result(self.start(method, **params))

    def cancel(self, request_id):
        self.wire.notify("$/cancelRequest", {"id": request_id})

    def append(self, *messages, **params):
        return self.call("session/append", messages=messages, **params)

    def say(self, text, **params):
        return self.append(self.build.user(text), **params)["itemIds"][0]

    def work(self, tokens=500, text=""):
        """One tool round. Returns the id of its result."""
        number = next(self._rounds)
        call = f"call_{number}", "read_file", {"path": f"src/part_{number}.py"}
        reply = self.build.reply(calls=[call])
        result = self.build.result(call[0], f"{text} Part {number}: {prose(tokens)}".strip())
        return self.append(*reply, result)["itemIds"][-1]

    def fill(self, percent):
        """Works, without preparing, until the request is just past that share of the budget."""
        usage = self.status()["usage"]
        while usage["used"] <= usage["size"] * percent / 100:
            self.work(usage["size"] // 50)
            usage = self.status()["usage"]

    def prepare(self, **params):
        return self.checked(self.call("context/prepare", **params))

    def checked(self, request):
        checkers.check(self.dialect, request["messages"], request.get("system"))
        assert request["usage"]["used"] <= request["usage"]["size"]
        return request

    def sent(self, **params):
        """The next request, as text."""
        return text_of(self.prepare(**params)["messages"])

    def compact(self, **params):
        return self.call("context/compact", **params)

    def fork(self, **params):
        return Chat(self.wire, self.call("session/fork", **params)["sessionId"], self.dialect).seen_from(self.wire)

    def status(self):
        return self.call("session/status")

    def settle(self):
        """Waits until no summary is being written."""
        until(lambda: "compacting" not in self.status())

    def transcript(self):
        messages, cursor = [], {}
        while True:
            page = self.call("transcript/read", **cursor)
            messages += page["messages"]
            if "nextCursor" not in page:
                return messages
            cursor = {"cursor": page["nextCursor"]}

    def found(self, query):
        return [hit["itemId"] for hit in self.call("transcript/search", query=query)["hits"]]

    def segments(self):
        return self.call("segment/list")["segments"]

    def told(self, method, **fields):
        """The notifications so far, about this session, that have those fields."""
        wanted = ({"sessionId": self.id} | fields).items()
        return [each for each in self.wire.notifications(method) if wanted <= each.items()]

    def hears(self, method, **fields):
        """Waits for the first such notification."""
        wanted = ({"sessionId": self.id} | fields).items()
        return self.wire.notification(method, lambda each: wanted <= each.items())

    def compactions(self, **fields):
        return self.told("session/compaction", **fields)

    def course(self):
        """Status and strategy of each compaction notice so far, with repeats left out."""
        steps = ((each["status"], each["strategy"]) for each in self.compactions())
        return [step for step, _ in itertools.groupby(steps)]

    def warnings(self):
        return [each["message"] for each in self.wire.notifications("window/showMessage")]
