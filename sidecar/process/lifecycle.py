"""The start and end of a daemon's process: claiming a home, stopping its daemon, and exiting."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, Timeout

from sidecar.process import address, system
from sidecar.process.address import DaemonError, DaemonInfo
from sidecar.storage.files import remove, replace_file
from sidecar.version import VERSION

_LOCK_WAIT_S = 30
_STOP_WAIT_S = 60

_held: list[FileLock] = []
"""Keeps the lock for good, so that a free lock means that the process has gone."""


class AlreadyRunning(DaemonError):
    pass


class Claim:
    """A daemon's hold on its home: the lock, the socket, and the record of where that is."""

    def __init__(self, home: Path, cleanup: ExitStack) -> None:
        self.home, self._cleanup = home, cleanup
        self._lock_file = address.lock_path(home).stat()
        self.listen()

    def listen(self) -> None:
        """Listens on a new socket in place of any earlier one, and records where."""
        self._cleanup.close()
        self.listener = self._cleanup.enter_context(system.listen(address.run_folder(self.home)))
        self.info = DaemonInfo(os.getpid(), VERSION, self.listener.path, self.home.absolute())
        replace_file(address.record_path(self.home), json.dumps(self.info._asdict(), default=str).encode())

    @property
    def is_lost(self) -> bool:
        """Whether the home was moved, deleted or replaced, so that its lock file is no longer the one we hold."""
        try:
            return not os.path.samestat(self._lock_file, address.lock_path(self.home).stat())
        except OSError:
            return True

    @property
    def is_reachable(self) -> bool:
        return address.recorded(self.home) == self.info and self.info.socket.exists()

    @property
    def is_stop_requested(self) -> bool:
        return system.is_stop_requested(address.run_folder(self.home))

    def is_other_home(self, home: Path) -> bool:
        """Whether `home` is surely another one, such as a copy whose record still names this daemon."""
        try:
            return address.record_path(home).exists() and not home.samefile(self.home)
        except (OSError, ValueError):
            return False


@contextmanager
def claim(home: Path, *, detach: bool) -> Iterator[Claim]:
    """Makes this the home's one shared daemon: takes the lock, listens, and records where.

    Raises `AlreadyRunning`, and `DaemonError` or `OSError` if the home is unusable.
    """
    keep_files_private()
    if detach:
        system.detach()
    folder = address.run_folder(home)
    if not system.make_private(folder):
        raise DaemonError(
            f"{folder} is a link or belongs to another user, or its disk cannot keep others out. "
            "Remove it, or set SIDECAR_HOME."
        )
    _held.append(_lock(home))
    with ExitStack() as cleanup:
        yield Claim(home, cleanup)


def _lock(home: Path) -> FileLock:
    """Takes the home's lock. It waits for a holder that does not listen, since that one is starting or stopping."""
    lock = FileLock(address.lock_path(home), mode=0o600)
    deadline = time.monotonic() + _LOCK_WAIT_S
    while time.monotonic() < deadline:
        _remove_stale_record(home)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return lock
        if (info := address.recorded(home)) and (connection := address.dial(home)):
            connection.close()
            raise AlreadyRunning(f"A daemon is already running for {home} (process {info.pid}).")
        time.sleep(0.02)
    raise DaemonError(f"A daemon holds {address.lock_path(home)} but does not listen. Run `sidecar stop`.")


def _remove_stale_record(home: Path) -> None:
    """Removes the record while nobody holds the lock, so that a held lock never vouches for another home's daemon."""
    with system.probing_lock(address.lock_path(home)) as is_held:
        if not is_held and (stale := address.recorded(home)):
            remove(address.record_path(home))
            system.remove_socket(stale.socket)


def keep_files_private() -> None:
    os.umask(0o077)


def stop_daemon(home: Path) -> DaemonInfo | None:
    """Stops the home's daemon, and returns it once it has gone. Returns None if none runs."""
    if daemon := address.running(home):
        if original := address.original_of(home, daemon):
            raise DaemonError(
                f"The daemon (process {daemon.pid}) serves {original}, so it was left running. "
                f"{home} shares that home's files through hard links, and has no daemon of its own."
            )
        system.request_stop(address.run_folder(home), daemon.pid)
        deadline = time.monotonic() + _STOP_WAIT_S
        while address.running(home) == daemon:
            if time.monotonic() > deadline:
                raise DaemonError(
                    f"The daemon is still running after {_STOP_WAIT_S} s. "
                    f"`{system.kill_command(daemon.pid)}` ends it, and loses nothing that it acknowledged."
                )
            time.sleep(0.02)
    return daemon


def on_stop_signal(stop: Callable[[], None]) -> None:
    """Has the running event loop call `stop` on SIGTERM or SIGINT."""
    import asyncio

    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        try:
            loop.add_signal_handler(number, stop)
        except NotImplementedError:  # Windows.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))


def exit_now(status: int) -> NoReturn:
    """Ends the process without waiting for threads, which may be stuck in a download or a model call."""
    if sys.stderr:
        sys.stderr.flush()
    os._exit(status)
