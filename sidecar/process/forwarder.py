"""The forwarder's side of the shared daemon: finds or starts it, attaches, and copies bytes to and from an editor."""

import errno
import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from sidecar.process import stdio, system
from sidecar.process.address import ATTACH, FAREWELL, DaemonError, dial
from sidecar.version import VERSION

_ATTEMPTS = 4
_LOOK_EVERY_S = 0.5
_START_TIMEOUT_S = 60


def reach_daemon(home: Path) -> tuple[socket.socket, str]:
    """Attaches to the home's daemon, starting one if needed, and returns the connection and the daemon's version.

    Nothing has been read from the editor yet, so a daemon that is just leaving costs only a retry.
    """
    complaint = ""
    for _ in range(_ATTEMPTS):
        daemon = dial(home)
        if daemon is None:
            if complaint:
                break
            complaint = _start_daemon(home)
            daemon = dial(home)
        if daemon is not None:
            if (version := _attach(daemon, home)) is not None:
                return daemon, version
            daemon.close()
    raise DaemonError(f"The daemon did not start. {complaint or 'Run `sidecar serve` to see why.'}")


def await_daemon(home: Path) -> tuple[socket.socket, str]:
    """Like `reach_daemon`, for an idle editor, which must not undo `sidecar stop`."""
    while True:
        if daemon := dial(home):
            if (version := _attach(daemon, home)) is not None:
                return daemon, version
            daemon.close()
        if system.input_ends_within(_LOOK_EVERY_S):
            raise DaemonError("No daemon was started.")


def _start_daemon(home: Path) -> str:
    """Starts a daemon, and returns its complaint, if any, once it is ready or has failed."""
    import subprocess

    environment = os.environ | ({"SIDECAR_HOME": str(home)} if os.environ.get("SIDECAR_HOME") else {})
    starter = subprocess.Popen(
        [sys.executable, "-P", "-m", "sidecar", "serve", "--detach"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        cwd=Path(sys.executable).anchor,  # It must not keep a workspace's folder in use.
        env=environment,
        **system.detached_options(),
    )
    try:
        complaint: bytes = starter.communicate(timeout=_START_TIMEOUT_S)[1]
    except subprocess.TimeoutExpired:
        starter.kill()
        return f"It was not ready after {_START_TIMEOUT_S} s."
    return complaint.decode(errors="replace").strip()


def _attach(daemon: socket.socket, home: Path) -> str | None:
    """Sends our version, environment and home. Returns the daemon's version, or None if the daemon is leaving."""
    params = {"version": VERSION, "environment": dict(os.environ), "home": str(home)}
    body = json.dumps({"jsonrpc": "2.0", "id": 0, "method": ATTACH, "params": params}).encode()
    daemon.settimeout(_START_TIMEOUT_S)
    try:
        daemon.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        with daemon.makefile("rb") as replies:  # Nothing follows this reply until the editor speaks, or it leaves.
            length = int(replies.readline().partition(b":")[2])
            replies.readline()
            reply = json.loads(replies.read(length))
            if "error" in reply:
                raise DaemonError(reply["error"]["message"])
            result = reply["result"]
            if result["leaving"]:
                replies.read()
                return None
    except TimeoutError:
        raise DaemonError("The daemon does not answer. Run `sidecar stop`, and reconnect.") from None
    except (OSError, ValueError, KeyError):
        return None
    daemon.settimeout(None)
    return str(result["version"])


def relay(daemon: socket.socket) -> tuple[int, str]:
    """Copies both ways until either side closes. Returns the status to exit with, and what to tell the user."""
    stdio.make_blocking(0, 1)
    stdio.start_sending(0, daemon)
    farewell = b""
    with suppress(ConnectionError):
        while data := daemon.recv(stdio.CHUNK_BYTES):
            if farewell or FAREWELL in data:
                data, mark, rest = (farewell + data).partition(FAREWELL)
                farewell = mark + rest
            try:
                stdio.write_all(1, data)
            except OSError as error:
                if isinstance(error, ConnectionError) or error.errno == errno.EINVAL:  # A closed pipe on Windows.
                    return 0, ""
                raise
    if farewell[1:2].isdigit():
        return int(farewell[1:2]), farewell[2:].decode(errors="replace")
    return 1, "The daemon died or hung up. Everything that it acknowledged is saved; reconnect to go on."
