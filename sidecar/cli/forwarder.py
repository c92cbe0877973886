"""Runs `sidecar connect`. It is apart from the click command, since an editor waits for its imports."""

import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from sidecar.config.places import home
from sidecar.process.address import DaemonError, version_advice
from sidecar.process.forwarder import await_daemon, reach_daemon, relay
from sidecar.version import VERSION


def forward(*, wait: bool = False) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        daemon, version = (await_daemon if wait else reach_daemon)(home())
        if version != VERSION:
            _say(version_advice(daemon=version, forwarder=VERSION))
        status, message = relay(daemon)
    except (DaemonError, OSError) as error:
        status, message = 1, str(error)
    if message:
        _say(message)
    os._exit(status)  # A thread may still be reading standard input.


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"sidecar: {message}", file=sys.stderr, flush=True)
