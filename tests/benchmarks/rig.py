"""Figures, clocks, and a window that adds as little time as it can."""

import json
import os
import subprocess
import time
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

import msgspec

from tests.support.host import model_of
from tests.support.places import isolated_environment
from tests.support.wire import CONNECT, frame, request

WINDOW = 128_000


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    limit: float | None = None


def timed(action, *arguments, **options):
    """In milliseconds."""
    start = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def percentile(values, rank):
    return quantiles(values, n=100, method="inclusive")[rank - 1]


def memory_mb(daemon):
    resident_pages = Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]
    return int(resident_pages) * os.sysconf("SC_PAGE_SIZE") / 1e6


def cpu_ms(daemon):
    """Of all its threads. The clock's id is what `clock_getcpuclockid` gives on Linux."""
    return time.clock_gettime(~daemon.process.pid << 3 | 2) * 1000


def wait_until_idle(daemon):
    """For the work that follows a reply, such as indexing, which starts after a pause."""
    while True:
        before = cpu_ms(daemon)
        time.sleep(0.7)
        if cpu_ms(daemon) - before < 20:
            return


def call_frame(method, session, **params):
    return frame(msgspec.json.encode(request(1, method, {"sessionId": session} | params)))


class Window:
    """`sidecar connect`, one request at a time, and a context manager. It offers no model: summaries are extracted."""

    def __init__(self, home):
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(CONNECT, stdin=pipe, stdout=pipe, env=isolated_environment(home))
        self.exchange(frame(request(1, "initialize", {"processId": None, "capabilities": {}})))

    def exchange(self, data):
        """From sending a frame to having the bytes of its result. Notifications are read and passed over."""
        self._process.stdin.write(data)
        self._process.stdin.flush()
        while (body := self.read()).find(b'"method"', 0, 40) >= 0:
            pass
        assert b'"result"' in body[:40], body[:500]
        return body

    def read(self):
        length = int(self._process.stdout.readline().split(b":")[1])
        return self._process.stdout.read(len(b"\r\n") + length)

    def call(self, method, session, **params):
        return json.loads(self.exchange(call_frame(method, session, **params)))["result"]

    def create(self, session):
        self.call("session/open", session, dialect="openai-chat", model=model_of(WINDOW))

    def warm_up(self):
        self.create("warm-up")
        self.step("warm-up", [{"role": "user", "content": "Loads the vocabulary."}])

    def step(self, session, messages):
        """The milliseconds that an agent waits between two calls of its model."""
        frames = call_frame("session/append", session, messages=messages), call_frame("context/prepare", session)
        return sum(timed(self.exchange, each) for each in frames)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.stdin.close()
        self._process.stdout.read()
        self._process.__exit__(*error)
