"""Copies bytes between an editor and the shared daemon. An editor waits for it to start, so it imports little."""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from sidecar.config.places import home
from sidecar.process.address import ATTACH, FAREWELL, DaemonError, dial, has_unix_sockets, version_advice
from sidecar.process.streams import READ_BYTES, copy, widen, write_all
from sidecar.version import VERSION

_ATTEMPTS = 4
_START_TIMEOUT_S = 60


def forward() -> NoReturn:
    if not has_unix_sockets():
        from sidecar.cli.serve import serve_privately

        serve_privately()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        status, message = _relay(_reach(home()))
    except (DaemonError, OSError) as error:
        status, message = 1, str(error)
    if message:
        _say(message)
    os._exit(status)  # A thread may still be reading standard input.


def _reach(folder: Path) -> socket.socket:
    """Nothing is read from the editor until a daemon has answered, so one that is just leaving costs only a retry."""
    complaint = ""
    for _ in range(_ATTEMPTS):
        daemon = dial(folder)
        if daemon is None:
            if complaint:
                break
            complaint = _start_daemon(folder)
            daemon = dial(folder)
        if daemon is not None:
            if _attach(daemon):
                return daemon
            daemon.close()
    raise DaemonError(f"The daemon did not start. {complaint or 'Run `sidecar serve` to see why.'}")


def _start_daemon(folder: Path) -> str:
    """Returns once a daemon is ready or has failed, with what it wrote to standard error."""
    import subprocess

    try:
        started = subprocess.run(
            [sys.executable, "-P", "-m", "sidecar", "serve", "--detach"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd="/",  # It must not keep a workspace's folder in use.
            env=os.environ | ({"SIDECAR_HOME": str(folder)} if os.environ.get("SIDECAR_HOME") else {}),
            start_new_session=True,
            timeout=_START_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return f"It was not ready after {_START_TIMEOUT_S} s."
    return started.stderr.decode(errors="replace").strip()


def _attach(daemon: socket.socket) -> bool:
    params = {"version": VERSION, "environment": dict(os.environ)}
    body = json.dumps({"jsonrpc": "2.0", "id": 0, "method": ATTACH, "params": params}).encode()
    daemon.settimeout(_START_TIMEOUT_S)
    try:
        daemon.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        with daemon.makefile("rb") as replies:  # Nothing follows this reply until the editor speaks, or it leaves.
            length = int(replies.readline().partition(b":")[2])
            replies.readline()
            result = json.loads(replies.read(length))["result"]
            if result["leaving"]:
                replies.read()
                return False
    except TimeoutError:
        raise DaemonError("The daemon does not answer. Run `sidecar stop`, and reconnect.") from None
    except (OSError, ValueError, KeyError):
        return False
    daemon.settimeout(None)
    if result["version"] != VERSION:
        _say(version_advice(daemon=result["version"], forwarder=VERSION))
    return True


def _relay(daemon: socket.socket) -> tuple[int, str]:
    """The status to exit with and what to tell the user, once either side has closed."""

    def pass_input() -> None:
        copy(partial(os.read, 0), daemon.sendall)
        with suppress(OSError):
            daemon.shutdown(socket.SHUT_WR)

    for descriptor in (0, 1):
        os.set_blocking(descriptor, True)
    widen(1)
    threading.Thread(target=pass_input, daemon=True).start()
    farewell = b""
    with suppress(ConnectionResetError):
        while data := daemon.recv(8 * READ_BYTES):
            if farewell or FAREWELL in data:
                data, mark, rest = (farewell + data).partition(FAREWELL)
                farewell = mark + rest
            try:
                write_all(1, data)
            except ConnectionError:
                return 0, ""
    if farewell[1:2].isdigit():
        return int(farewell[1:2]), farewell[2:].decode(errors="replace")
    return 1, "The daemon died or hung up. Everything that it acknowledged is saved; reconnect to go on."


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"sidecar: {message}", file=sys.stderr, flush=True)
