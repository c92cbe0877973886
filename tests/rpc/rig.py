"""Starts the echo daemon, and waits for conditions outside the wire."""

import subprocess
import time
from contextlib import contextmanager

from sidecar.process.address import dial
from tests.rpc.echo import COMMAND
from tests.support.places import isolated_environment
from tests.support.wire import TIMEOUT, Wire

STDIO = (*COMMAND, "serve", "--stdio")


@contextmanager
def shared_daemon(home, **environment):
    environment = isolated_environment(home, **environment)
    with subprocess.Popen([*COMMAND, "serve"], env=environment, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr.readline().startswith(b"Listening on ")
            yield process
        finally:
            process.kill()


def window(home, capabilities=None, complete=None):
    wire = Wire.over(dial(home), complete)
    wire.initialize(capabilities)
    return wire


def do(wire, behaviour):
    return wire.call("session/status", {"sessionId": behaviour})


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
