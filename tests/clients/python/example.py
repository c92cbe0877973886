"""Runs the example agent as a user would."""

import subprocess
import sys

from tests.support.places import ROOT, SIDECAR, isolated_environment

AGENT = ROOT / "clients/python/examples/agent.py"


def run_agent(home, folder, url, questions, *arguments):
    """Its session is named `agent`. The shared daemon that it starts is stopped afterwards."""
    command = [sys.executable, AGENT, folder, "--base-url", url, "--model", "small", "--session", "agent", *arguments]
    given = {"env": isolated_environment(home), "capture_output": True, "text": True}
    try:
        return subprocess.run(list(map(str, command)), input="\n".join(questions), **given)
    finally:
        subprocess.run([SIDECAR, "stop"], check=True, **given)
