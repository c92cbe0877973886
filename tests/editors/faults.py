"""What goes wrong between an editor and its daemon."""

import json
import os
import signal
import sys
from pathlib import Path

from tests.support.places import SIDECAR


def signal_daemon(home, number=signal.SIGKILL):
    os.kill(json.loads((home / "run/daemon.json").read_text())["pid"], number)


def losing_a_reply(marker):
    """A command in place of `sidecar connect`. It creates `marker` when it has lost the reply to an append."""
    return [sys.executable, str(Path(__file__).with_name("lose_reply.py")), str(marker), SIDECAR, "connect"]
