"""`sidecar import` against its target, start-up included. `importing` says where the time and the memory go."""

import subprocess

from tests.benchmarks.importing import FORMATS, generate
from tests.benchmarks.rig import Figure, Window, timed
from tests.support.host import Daemon
from tests.support.places import SIDECAR, isolated_environment

SIZE_MB = 10
LEAST_MB_PER_S = 2


def measure(home):
    options = {"env": isolated_environment(home), "capture_output": True, "check": True}
    for number, name in enumerate(FORMATS):
        generate(path := home / f"generated-{number}", name, SIZE_MB * 1e6)
        with Daemon(home), Window(home) as window:
            window.warm_up()
            took = timed(subprocess.run, [SIDECAR, "import", path], **options) / 1000
        yield Figure(f"{SIZE_MB} MB, {name}", took, "s", SIZE_MB / LEAST_MB_PER_S)
