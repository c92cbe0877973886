"""How soon the command line answers."""

import compileall
import subprocess
import time
from statistics import median

from tests.benchmarks.rig import Figure, Window, timed
from tests.support.host import Daemon
from tests.support.places import ROOT, SIDECAR

RUNS = 21


def measure(home):
    for package in ("sidecar", "protocol"):  # As an install does. PYTHONDONTWRITEBYTECODE would leave it to every run.
        compileall.compile_dir(ROOT / package, quiet=1)
    with Daemon(home):
        connecting = [until_initialized(home) for _ in range(RUNS)]
    helping = [timed(subprocess.run, [SIDECAR, "--help"], capture_output=True, check=True) for _ in range(RUNS)]
    yield Figure("`sidecar connect` until `initialize` is answered, median", median(connecting), "ms", 150)
    yield Figure("`sidecar --help`, median", median(helping), "ms", 200)


def until_initialized(home):
    start = time.perf_counter()
    with Window(home):
        return (time.perf_counter() - start) * 1000
