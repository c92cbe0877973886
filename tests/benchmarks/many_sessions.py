"""`sidecar search` and `sidecar list` over 2,000 small sessions, start-up included, with the daemon running.

Times are the CPU time of the command, its forwarder and the daemon together.
"""

import resource
import subprocess
from statistics import median

from tests.benchmarks.conversation import messages_of, rounds
from tests.benchmarks.rig import Figure, Window, cpu_ms
from tests.support.host import Daemon
from tests.support.places import SIDECAR, TOOLS, isolated_environment

SESSIONS, ROUNDS, RUNS = 2000, 3, 3
BYTECODE = str(TOOLS / "bytecode")
COMMANDS = (
    (["list"], 0.3),
    (["search", "INC-4200"], 1),
    (["search", "self"], 1),
    (["search", "why did we raise a value error"], 1),
    (["search", "INC-4200", "--json"], 1),
    (["search", "self", "--json"], None),
)


def fill(home):
    source = rounds()
    with Window(home) as window:
        for name in map("s{}".format, range(SESSIONS)):
            window.create(name)
            window.call("session/append", name, messages=messages_of(source, ROUNDS))
            window.call("session/close", name)


def cpu_seconds(daemon, arguments):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + cpu_ms(daemon) / 1000

    # With compiled modules, as in an install.
    environment = isolated_environment(daemon.home, PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=BYTECODE)
    before = spent()
    done = subprocess.run([SIDECAR, *arguments], env=environment, capture_output=True, check=True)
    assert len(done.stdout) > 100
    return spent() - before


def measure(home):
    with Daemon(home) as daemon:
        fill(home)
        for arguments, limit in COMMANDS:
            took = median(cpu_seconds(daemon, arguments) for _ in range(RUNS))
            yield Figure(f"{' '.join(arguments)} (CPU)", took, "s", limit)
