"""What one session costs the others in a shared daemon."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from statistics import median

from tests.benchmarks.conversation import CHAT, corpus, messages_of, rounds
from tests.benchmarks.rig import Figure, Window, call_frame, memory_mb, percentile, timed, wait_until_idle
from tests.support.host import Daemon

BUSY_SESSIONS = 8
MODEL_CALL_S = 0.05
HUGE_BYTES = 20_000_000
AFTERMATH_S = 3
IDLE_SESSIONS = 200
HISTORY_ROUNDS = 50


def measure_busy(home):
    """Two loads: coding sessions that fill the window in seconds, and short messages sent without any pause."""
    text = (corpus() * (HUGE_BYTES // len(corpus()) + 1))[:HUGE_BYTES]
    huge = [CHAT.user("Read it."), *CHAT.reply(calls=[("huge", "read", {})]), CHAT.result("huge", text)]
    append = call_frame("session/append", "s0", messages=huge)
    for load, source, pause_s in (("coding", rounds, MODEL_CALL_S), ("chatting", _short_rounds, 0)):
        took, steps = _steps_beside(home / load, source, pause_s, lambda window: window.exchange(append))
        _, control = _steps_beside(home / f"{load}-control", source, pause_s, lambda _, ms=took: time.sleep(ms / 1000))
        yield Figure(f"16 clients, 8 sessions {load}: one appends 20 MB", took, "ms")
        yield Figure(f"  the others' {len(steps)} steps: median", median(steps), "ms")
        yield Figure("  p99", percentile(steps, 99), "ms", 500)
        yield Figure("  slowest", max(steps), "ms")
        yield Figure("  p99 over the same time without that append", percentile(control, 99), "ms")


def _short_rounds(seed):
    return ([CHAT.user(f"Question {seed}.{number}?"), *CHAT.reply("An answer.")] for number in count())


def _steps_beside(home, source, pause_s, disturb):
    """Each session has two windows. Those of seven take steps, and one of the eighth's is given to `disturb`.

    Returns how long that took, and the steps that ended from its start until some seconds after its end.
    """
    done = threading.Event()
    home.mkdir()

    def keep_stepping(window, session, seed):
        messages, steps = source(seed), []
        while not done.wait(pause_s):
            took = window.step(session, next(messages))
            steps.append((time.monotonic(), took))
        return steps

    with Daemon(home), ExitStack() as stack, ThreadPoolExecutor(2 * BUSY_SESSIONS) as pool:
        windows = [(stack.enter_context(Window(home)), f"s{n // 2}") for n in range(2 * BUSY_SESSIONS)]
        for window, session in windows:
            window.create(session)
            window.step(session, messages_of(source(1), HISTORY_ROUNDS // 2))
        stepping = [pool.submit(keep_stepping, *each, seed) for seed, each in enumerate(windows[2:], 2)]
        try:
            time.sleep(AFTERMATH_S)
            start, took = time.monotonic(), timed(disturb, windows[0][0])
            time.sleep(AFTERMATH_S)
        finally:
            done.set()
        return took, [ms for each in stepping for ended, ms in each.result() if ended >= start]


def measure_idle(home):
    """One window keeps them all open. None has been idle long enough to be unloaded for that."""
    memory = []
    with Daemon(home) as daemon, Window(home) as window:
        for number in range(IDLE_SESSIONS):
            window.create(f"s{number}")
            window.step(f"s{number}", messages_of(rounds(number), HISTORY_ROUNDS))
            if number in (0, IDLE_SESSIONS - 1):
                wait_until_idle(daemon)
                memory.append(memory_mb(daemon))
    yield Figure(f"daemon's memory with one session of {HISTORY_ROUNDS} rounds", memory[0], "MB")
    yield Figure(f"what {IDLE_SESSIONS} such sessions, opened and idle, add to that", memory[1] - memory[0], "MB", 100)
