"""Prints each figure beside its target. Use a quiet machine: times are by the clock unless they say CPU."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import arrays, disk, growth, import_rate, large_log, many_sessions, proxy, sharing, starting

USUAL = {
    "growth": growth.measure,
    "start": starting.measure,
    "busy": sharing.measure_busy,
    "idle": sharing.measure_idle,
    "array": arrays.measure,
    "import": import_rate.measure,
}
ALL = USUAL | {
    "sessions": many_sessions.measure,
    "disk": disk.measure,
    "large-log": large_log.measure,
    "proxy": proxy.measure,
}


def run(name):
    """Returns whether every target is met."""
    is_met = True
    with TemporaryDirectory() as folder:
        for figure in ALL[name](Path(folder)):
            limit = "" if figure.limit is None else f"{figure.limit:g} {figure.unit}"
            verdict = limit and ("met" if figure.value <= figure.limit else "MISSED")
            print(f"{name:10}{figure.name:64}{figure.value:9.2f} {figure.unit:3}{limit:>10}  {verdict}", flush=True)
            is_met &= verdict != "MISSED"
    return is_met


parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(ALL)}; default: all but the last four")
names = parser.parse_args().names or USUAL
if unknown := set(names) - set(ALL):
    parser.error(f"there is no benchmark {unknown.pop()!r}")
print(f"{'':74}{'measured':>9}{'at most':>14}")
outcomes = [run(name) for name in names]
sys.exit(not all(outcomes))
