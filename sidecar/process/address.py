"""How to find a home's shared daemon, and what it and `sidecar connect` say to each other.

Different versions meet here, so the file names, the record and the greeting must stay as they are.
`sidecar connect` imports this, so it stays light.
"""

import json
import os
import socket
import stat
from pathlib import Path
from typing import NamedTuple

ATTACH = "sidecar/attach"
"""The forwarder's first request: `{version, environment}`, answered by `{version, leaving}`."""

FAREWELL = b"\0"
"""Follows the last frame to a forwarder, before a digit to exit with and a message. No frame holds this byte."""


class DaemonError(Exception):
    """The daemon cannot be started, reached or stopped. The message is for the user."""


class DaemonInfo(NamedTuple):
    pid: int
    version: str
    socket: Path


def run_folder(home: Path) -> Path:
    return home / "run"


def lock_path(home: Path) -> Path:
    return run_folder(home) / "daemon.lock"


def record_path(home: Path) -> Path:
    return run_folder(home) / "daemon.json"


def has_unix_sockets() -> bool:
    return hasattr(socket, "AF_UNIX") and hasattr(os, "fork")


def recorded(home: Path) -> DaemonInfo | None:
    """What the last daemon wrote down. It may have crashed since."""
    try:
        record = json.loads(record_path(home).read_bytes())
        info = DaemonInfo(int(record["pid"]), str(record["version"]), Path(record["socket"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return info if info.pid > 0 else None


def running(home: Path) -> DaemonInfo | None:
    """The daemon that holds the home's lock now. The lock decides, since a process id can be reused."""
    from filelock import FileLock, Timeout

    if recorded(home) is None:
        return None
    try:
        with FileLock(lock_path(home), timeout=0, mode=0o600):
            return None
    except Timeout:
        return recorded(home)


def is_private(folder: Path) -> bool:
    """Whether it is a real folder that this user owns and nobody else can enter."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def dial(home: Path) -> socket.socket | None:
    """A connection to the daemon, or None if none listens in a private folder."""
    info = recorded(home)
    if info is None or not is_private(run_folder(home)) or not is_private(info.socket.parent):
        return None
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(info.socket))
    except OSError:
        connection.close()
        return None
    return connection


def version_advice(daemon: str, forwarder: str) -> str:
    return (
        f"The running sidecar daemon is version {daemon}, and this window started version {forwarder}. "
        "Other windows are using the daemon, so this one shares it. "
        "To switch, run `sidecar stop` when they have finished, and reconnect."
    )
