"""What one session costs the others in a shared daemon."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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
    """Each session has two windows. Those of the seven take steps, each pausing only as for a very quick model.

    Steps count from when the eighth's append is sent until some seconds after its reply, while it is being indexed.
    """
    text = (corpus() * (HUGE_BYTES // len(corpus()) + 1))[:HUGE_BYTES]
    huge = [CHAT.user("Read it."), *CHAT.reply(calls=[("huge", "read", {})]), CHAT.result("huge", text)]
    append, done = call_frame("session/append", "s0", messages=huge), threading.Event()

    def keep_stepping(window, session, seed):
        source, steps = rounds(seed), []
        while not done.wait(MODEL_CALL_S):
            took = window.step(session, next(source))
            steps.append((time.monotonic(), took))
        return steps

    with Daemon(home), ExitStack() as stack, ThreadPoolExecutor(2 * BUSY_SESSIONS) as pool:
        windows = [(stack.enter_context(Window(home)), f"s{n // 2}") for n in range(2 * BUSY_SESSIONS)]
        for window, session in windows:
            window.create(session)
            window.step(session, messages_of(rounds(), HISTORY_ROUNDS // 2))
        stepping = [pool.submit(keep_stepping, *each, seed) for seed, each in enumerate(windows[2:], 2)]
        try:
            time.sleep(AFTERMATH_S)
            start, took = time.monotonic(), timed(windows[0][0].exchange, append)
            time.sleep(AFTERMATH_S)
        finally:
            done.set()
        steps = [step for each in stepping for step in each.result()]
    before, during = [ms for ended, ms in steps if ended < start], [ms for ended, ms in steps if ended >= start]
    yield Figure("16 windows on 8 sessions: step, p99", percentile(before, 99), "ms")
    yield Figure("one appends 20 MB: that append", took, "ms")
    yield Figure(f"the others' {len(during)} steps meanwhile: median", median(during), "ms")
    yield Figure("the others' steps meanwhile: p99", percentile(during, 99), "ms", 100)
    yield Figure("the others' steps meanwhile: slowest", max(during), "ms")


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
