"""Whether a session's age costs anything, and how fast an old one is searched.

Two daemons live through 1,000 and 10,000 rounds. Then they take the same further rounds in turn, so that a change in
the machine's load meets both. Resuming is `session/open` and the first `context/prepare` in a daemon that has just
started and has loaded its vocabulary.
"""

import random
import re
from contextlib import ExitStack
from itertools import islice
from statistics import mean, median

from tests.benchmarks.conversation import chinese, corpus, rounds
from tests.benchmarks.rig import Figure, Window, call_frame, memory_mb, percentile, timed, wait_until_idle
from tests.support.host import Daemon

AGES = (1000, 10_000)
GROWTH = 1.5
STEPS = 400
RESUMES = 7
STEPS_BETWEEN_RESUMES = 17  # So that the resumes meet the request at different points between two compactions.
QUERIES = 50
COMMON = ["self", "return", "the", "import", "error", "value", "file", "None", "if", "e", "="]


def measure(folder):
    further = rounds(seed=2)
    with ExitStack() as stack:
        daemons = [stack.enter_context(started(folder / str(age))) for age in AGES]
        with Window(daemons[0].home) as young, Window(daemons[1].home) as old:
            for window, age in zip((young, old), AGES, strict=True):
                window.create("s")
                for messages in islice(rounds(), age):
                    window.step("s", messages)
            wait_until_idle(daemons[1])
            memory = [memory_mb(daemon) for daemon in daemons]
            yield from search(old, ranked=False)
            yield from search(old, ranked=True)
            steps = [(young.step("s", each), old.step("s", each)) for each in islice(further, STEPS)]
        yield from compared("step, median", map(median, zip(*steps, strict=True)), "ms")
        yield from compared("step, mean with compactions", map(mean, zip(*steps, strict=True)), "ms")
        yield from compared("daemon's memory", memory, "MB")
        batches = (list(islice(further, STEPS_BETWEEN_RESUMES)) for _ in range(RESUMES))
        resumes = [[resume(daemon, batch) for daemon in daemons] for batch in batches]
        yield from compared("resume, median", map(median, zip(*resumes, strict=True)), "ms")


def started(home):
    home.mkdir()
    return Daemon(home)


def compared(name, values, unit):
    young, old = values
    yield Figure(f"{name}, at {AGES[0]:,} rounds", young, unit)
    yield Figure(f"{name}, at {AGES[1]:,} rounds", old, unit)
    yield Figure(f"{name}: growth", old / young, "x", GROWTH)


def resume(daemon, further):
    with daemon.process:
        daemon.process.terminate()
    daemon.start()
    with Window(daemon.home) as window:
        took = time_resume(window, "s")
        for messages in further:
            window.step("s", messages)
    return took


def time_resume(window, session):
    window.warm_up()
    return sum(timed(window.exchange, call_frame(method, session)) for method in ("session/open", "context/prepare"))


def search(window, ranked):
    rng, names = random.Random(1), sorted(set(re.findall(r"\b[a-z]+_[a-z_]+\b", corpus())))
    kinds = {
        "common word": lambda: rng.choice(COMMON),
        "three common words": lambda: " ".join(rng.sample(COMMON, 3)),
        "identifier": lambda: rng.choice(names),
        "identifier and word": lambda: f"{rng.choice(names)} {rng.choice(COMMON)}",
        "path or ticket": lambda: rng.choice(["module_{}.py", "INC-{}"]).format(rng.randrange(AGES[1])),
        "short Chinese word": lambda: chinese(rng, rng.randint(1, 2)),
        "miss": lambda: f"{rng.choice(names)}_{rng.choice(COMMON)}_x",
        "common word and miss": lambda: f"{rng.choice(COMMON)} {rng.choice(['qzx', '鲸'])}",
    }
    times = {
        kind: [
            timed(window.exchange, call_frame("transcript/search", "s", query=query(), ranked=ranked))
            for _ in range(QUERIES)
        ]
        for kind, query in kinds.items()
    }
    slowest = max(times, key=lambda kind: percentile(times[kind], 95))
    everything = [each for kind in times.values() for each in kind]
    name = "ranked search" if ranked else "search"
    yield Figure(
        f"{name} at {AGES[1]:,} rounds, p95 of {len(kinds)} kinds of query", percentile(everything, 95), "ms", 50
    )
    yield Figure(f"{name}, p95 of the slowest kind ({slowest})", percentile(times[slowest], 95), "ms")
