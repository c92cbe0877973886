"""Opening a session whose log has 1 GB. The log is written through the store, since counting it would take minutes."""

from tests.benchmarks.growth import time_resume
from tests.benchmarks.rig import Figure, Window, memory_mb
from tests.storage.script import Script, assistant, user
from tests.support.host import Daemon

LOG_BYTES = 10**9
ROUNDS_PER_COMPACTION = 50  # About 50,000 tokens.


def measure(home):
    script = Script.create(home)
    while script.folder.log.stat().st_size < LOG_BYTES:
        if script.session.history.entries:
            script.compact()
        for _ in range(ROUNDS_PER_COMPACTION):
            script.append(user("word " * 20), assistant("word " * 980))
            script.tidy()
        script.states.clear()
    script.close()
    script.folder.remove_all_but()
    # The store writes no segments, so the first resume makes the files that the second one finds.
    for label in ("1 GB log without its derived files", "1 GB log"):
        with Daemon(home) as daemon, Window(home) as window:
            yield Figure(f"{label}: resume", time_resume(window, "s") / 1000, "s")
            yield Figure(f"{label}: daemon's memory", memory_mb(daemon), "MB")
