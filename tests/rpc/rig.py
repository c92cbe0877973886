"""Starts the echo daemon, feeds the frame reader, and waits for conditions outside the wire."""

import asyncio
import subprocess
import sys
import time
from contextlib import contextmanager

from sidecar.process.address import dial
from sidecar.rpc.framing import FrameReader
from tests.rpc.echo import COMMAND
from tests.support.places import ON_WINDOWS, isolated_environment
from tests.support.wire import TIMEOUT, Wire

STDIO = (*COMMAND, "serve", "--stdio")


@contextmanager
def shared_daemon(home, **environment):
    environment = isolated_environment(home, **environment)
    command = [*COMMAND, "serve"]
    if ON_WINDOWS:  # A virtual environment's python.exe only launches the real one, whose id and status we want.
        command[0], environment["__PYVENV_LAUNCHER__"] = sys._base_executable, sys.executable
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr.readline().startswith(b"Listening on ")
            yield process
        finally:
            process.kill()


def client(home, capabilities=None, complete=None):
    wire = Wire.over(dial(home), complete)
    wire.initialize(capabilities)
    return wire


def do(wire, behaviour):
    return wire.call("session/status", {"sessionId": behaviour})


def read_frames(chunks):
    """Gives the bodies and faults of a stream whose reads return `chunks`."""
    remaining = iter(chunks)

    class Stream:
        async def read(self, _):
            return next(remaining, b"")

    async def collect():
        return [item async for item in FrameReader(Stream()).frames()]

    return asyncio.run(collect())


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
