"""A step of a host that sends its whole array, from sending the finished frame to having the reply's bytes."""

import json
from statistics import median

import msgspec

from tests.benchmarks.conversation import messages_of, rounds
from tests.benchmarks.rig import Figure, Window, call_frame, cpu_ms, timed, wait_until_idle
from tests.support.host import Daemon

ARRAY_BYTES = 5_000_000
STEPS = 60


def measure(home):
    source, array = rounds(), []
    while len(msgspec.json.encode(array)) < ARRAY_BYTES:
        array += messages_of(source, 20)
    with Daemon(home) as daemon, Window(home) as window:
        window.create("s")
        first = timed(window.exchange, call_frame("context/prepare", "s", messages=array))
        wait_until_idle(daemon)
        steps, loads, work = [], [], []
        for _ in range(STEPS):
            array += next(source)
            data, text, before = call_frame("context/prepare", "s", messages=array), json.dumps(array), cpu_ms(daemon)
            steps.append(timed(window.exchange, data))
            work.append(cpu_ms(daemon) - before)
            loads.append(timed(json.loads, text))
    yield Figure("5 MB array: the first call, which stores it", first, "ms")
    yield Figure("5 MB array: step, median", median(steps), "ms")
    yield Figure("5 MB array: the daemon's CPU time in a step, median", median(work), "ms")
    yield Figure("5 MB array: json.loads, median", median(loads), "ms")
    yield Figure("5 MB array: step against json.loads", median(steps) / median(loads), "x")
