"""A real agent in a sandbox, with a provider and a daemon of its own."""

import re
from contextlib import contextmanager

from tests.agents.programs import installed
from tests.agents.provider import Provider
from tests.agents.sandbox import sandbox_in
from tests.support.places import SIDECAR

_TOTALS = re.compile(r"sidecar: (\d+) sessions?, (\d+) compactions?, (-?[\d,]+) tokens? saved")


@contextmanager
def sandbox_for(agent, folder):
    with sandbox_in(folder, folder / "sidecar", installed(agent)) as sandbox:
        sandbox.run("git", "init", "--quiet")
        try:
            yield sandbox
        finally:
            sandbox.run(SIDECAR, "stop")


def provider_in(sandbox, model, window=1_000_000):
    return Provider(sandbox.listener(), model, window).running()


def sidecar_run(sandbox, command, *options, **limits):
    """Runs the command to a good end."""
    done = sandbox.run(SIDECAR, "run", *options, "--", *command, **limits)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done


def totals(done):
    """The sessions, compactions and tokens saved of a run's last line."""
    found = _TOTALS.fullmatch(done.stderr.splitlines()[-1])
    assert found, done.stderr[-2000:]
    return tuple(int(figure.replace(",", "")) for figure in found.groups())
