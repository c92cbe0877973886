"""How to find a home's shared daemon, and what it and `sidecar connect` say to each other.

Different versions meet here, so the file names, the record and the greeting may only be added to.
"""

import json
import socket
from pathlib import Path
from typing import NamedTuple

from sidecar.process import system

ATTACH = "sidecar/attach"
"""The forwarder's first request: `{version, environment, home}`, answered by `{version, leaving}`."""

FAREWELL = b"\0"
"""Follows the last frame to a forwarder, before a digit to exit with and a message. No frame holds this byte."""


class DaemonError(Exception):
    """The daemon cannot be started, reached or stopped. The message is for the user."""


class DaemonInfo(NamedTuple):
    pid: int
    version: str
    socket: Path
    home: Path | None = None  # Older releases do not record it.


def run_folder(home: Path) -> Path:
    return home / "run"


def lock_path(home: Path) -> Path:
    return run_folder(home) / "daemon.lock"


def record_path(home: Path) -> Path:
    return run_folder(home) / "daemon.json"


def recorded(home: Path) -> DaemonInfo | None:
    """Reads the last daemon's record. That daemon may have crashed since."""
    try:
        record = json.loads(record_path(home).read_bytes())
        served = Path(record["home"]) if "home" in record else None
        info = DaemonInfo(int(record["pid"]), str(record["version"]), Path(record["socket"]), served)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return info if info.pid > 0 else None


def running(home: Path) -> DaemonInfo | None:
    """Finds the daemon that holds the home's lock now.

    The lock decides: a process id can be reused, and the record in a copied home names the original's daemon.
    """
    if recorded(home) is None:
        return None
    with system.probing_lock(lock_path(home)) as is_held:
        return recorded(home) if is_held else None


def original_of(home: Path, daemon: DaemonInfo) -> Path | None:
    """Finds the other home that the daemon serves, if `home` shares its lock file, as a copy of hard links does.

    A moved home has no original, since its old place no longer has that file.
    """
    served = daemon.home or daemon.socket.parent.parent
    try:
        return served if lock_path(served).samefile(lock_path(home)) and not served.samefile(home) else None
    except (OSError, ValueError):
        return None


def dial(home: Path) -> socket.socket | None:
    """Connects to the home's own daemon, or returns None if none listens in a private folder."""
    info = running(home) if system.is_private(run_folder(home)) else None
    return system.connect(info.socket) if info else None


def version_advice(daemon: str, forwarder: str) -> str:
    return (
        f"The running sidecar daemon is version {daemon}, and this editor started version {forwarder}. "
        "Other clients are using the daemon, so this one shares it. "
        "To switch, run `sidecar stop` when they have finished, and reconnect."
    )
