"""Becoming a home's one shared daemon: the lock first, then the socket, then the record of where that is."""

import json
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sidecar.process import address
from sidecar.process.address import DaemonError
from sidecar.version import VERSION

_SOCKET_NAME = "daemon.sock"
_FOLDER_PREFIX = "sidecar-"
_MAX_PATH_BYTES = 103  # macOS; Linux allows 107.
_LOCK_WAIT_S = 30

_held: list[FileLock] = []
"""Never released, so that a free lock means that the process has gone."""


class AlreadyRunning(DaemonError):
    pass


@contextmanager
def claim(home: Path) -> Iterator[socket.socket]:
    """A listening socket. Raises `AlreadyRunning`, and `DaemonError` or `OSError` if the home is unusable."""
    _make_run_folder(home)
    _held.append(_lock(home))
    stale = address.recorded(home)
    address.record_path(home).unlink(missing_ok=True)
    if stale:
        _remove_socket(stale.socket)
    with socket.socket(socket.AF_UNIX) as listening:
        path = _bind(listening, address.run_folder(home))
        try:
            listening.listen(socket.SOMAXCONN)
            draft = address.record_path(home).with_suffix(".tmp")
            draft.write_text(json.dumps({"pid": os.getpid(), "version": VERSION, "socket": str(path)}))
            draft.replace(address.record_path(home))
            yield listening
        finally:
            listening.close()
            _remove_socket(path)


def _make_run_folder(home: Path) -> None:
    folder = address.run_folder(home)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise DaemonError(f"{folder} is a link or belongs to another user. Remove it, or set SIDECAR_HOME.")
    folder.chmod(0o700)


def _lock(home: Path) -> FileLock:
    """A holder that does not listen is starting or stopping, so it is worth waiting for."""
    lock = FileLock(address.lock_path(home), mode=0o600)
    deadline = time.monotonic() + _LOCK_WAIT_S
    while time.monotonic() < deadline:
        with suppress(Timeout):
            lock.acquire(timeout=0.05, poll_interval=0.01)
            return lock
        if (connection := address.dial(home)) and (info := address.recorded(home)):
            connection.close()
            raise AlreadyRunning(f"A daemon is already running for {home} (process {info.pid}).")
    raise DaemonError(f"A daemon holds {address.lock_path(home)} but does not listen. Run `sidecar stop`.")


def _bind(listening: socket.socket, run_folder: Path) -> Path:
    """In the home, unless its path is too long for a socket or its file system cannot hold one."""
    path = run_folder / _SOCKET_NAME
    if len(bytes(path)) <= _MAX_PATH_BYTES:
        with suppress(OSError):
            path.unlink(missing_ok=True)
            listening.bind(str(path))
            return path
    # Not TMPDIR: it may be long too, or belong to the one window that happened to start the daemon.
    path = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir="/tmp"), _SOCKET_NAME)
    listening.bind(str(path))
    return path


def _remove_socket(path: Path) -> None:
    """Only if nobody listens: the record in a copied home names the socket of the original."""
    if not (address.is_private(path.parent) and path.is_socket()):
        return
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        if probe.connect_ex(str(path)) != 0:
            path.unlink()
            if path.parent.name.startswith(_FOLDER_PREFIX):
                path.parent.rmdir()
