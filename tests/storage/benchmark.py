"""Storage on generated sessions: `python -m tests.storage.benchmark [ROUNDS ...]`. A round is about 4 KB of log."""

import gc
import random
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from sidecar.storage.listing import stored_rows
from tests.storage.script import Script, assistant, user

ROUNDS_PER_COMPACTION = 50


def timed(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def median_ms(action, times=21):
    return statistics.median(timed(action) for _ in range(times))


def build(home, rounds):
    """Ends just before a compaction is due, so the live context is the same at every size."""
    script, steps = Script.create(home), []

    def step():
        script.append(user("word " * 20), assistant("word " * 750))
        script.tidy()

    for number in range(rounds):
        if number and number % ROUNDS_PER_COMPACTION == 0:
            script.compact()
            script.tidy()
        steps.append(timed(step))
        script.states.clear()
    script.close()
    return statistics.median(steps[-500:])


def measure(home, rounds):
    figures = {"append and tidy, ms": build(home, rounds)}
    figures["resume and close, ms"] = median_ms(lambda: Script.open(home).close())
    figures["list, ms"] = median_ms(lambda: stored_rows(home, ()))
    gc.collect()
    tracemalloc.start()
    script = Script.open(home)
    figures["held after resume, KB"] = tracemalloc.get_traced_memory()[0] / 1000
    tracemalloc.stop()
    store, session, pick = script.store, script.session, random.Random(1).randint
    recent = tuple((each, each) for each in range(2 * rounds - 70, 2 * rounds + 1, 2))
    figures["one original, ms"] = median_ms(lambda: script.message(pick(1, 2 * rounds)))
    figures["36 recent originals, ms"] = median_ms(lambda: script.stored_ids(recent))
    figures["one compaction, ms"] = median_ms(lambda: store.compaction(pick(1, session.next_segment - 1)))
    figures["rewind to a turn, ms"] = median_ms(lambda: store.restore(store.locate(session, to_turn=pick(1, rounds))))
    figures["log, MB"] = script.folder.log.stat().st_size / 1e6
    script.close()
    script.folder.remove_all_but()
    figures["rebuild from the log, ms"] = timed(lambda: Script.open(home).close())
    return figures


if __name__ == "__main__":
    for rounds in map(int, sys.argv[1:] or (1000, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            print(f"{rounds} rounds")
            for name, value in measure(Path(folder), rounds).items():
                print(f"  {name:26}{value:10.2f}")
