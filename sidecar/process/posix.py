"""What the shared daemon needs from a POSIX system: private folders, a lock, a socket, a process, a signal."""

import errno
import fcntl
import os
import select
import signal
import socket
import stat
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import asyncio

assert sys.platform != "win32"

_SOCKET_NAME = "daemon.sock"
_FOLDER_PREFIX = "sidecar-"
_MAX_PATH_BYTES = 103  # macOS; Linux allows 107.


class Listener(NamedTuple):
    socket: socket.socket
    path: Path


def is_private(folder: Path) -> bool:
    """Tells whether it is a real folder that this user owns and nobody else can enter."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def make_private(folder: Path) -> bool:
    """Makes a folder that only this user can enter. Returns False if it is a link or another user's."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        return False
    folder.chmod(0o700)
    return True


@contextmanager
def probing_lock(path: Path) -> Iterator[bool]:
    """Tells whether a daemon holds this lock. If none does, none can take it until the block ends.

    The probe is a shared lock, so one probe never takes another for a daemon.
    """
    with ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context(path.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
            is_held = False
        except (FileNotFoundError, NotADirectoryError):
            is_held = False
        except OSError as error:
            if error.errno not in (errno.EWOULDBLOCK, errno.ENOSYS):  # Without `flock`, the file itself is the lock.
                raise
            is_held = True
        yield is_held


def connect(path: Path) -> socket.socket | None:
    """Connects to a socket in a private folder, or returns None."""
    if not is_private(path.parent):
        return None
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        return None
    return connection


@contextmanager
def listen(folder: Path) -> Iterator[Listener]:
    """Listens on a new socket, and removes its file at the end."""
    with socket.socket(socket.AF_UNIX) as listening:
        path = _bind(listening, folder)
        try:
            listening.listen(socket.SOMAXCONN)
            yield Listener(listening, path)
        finally:
            listening.close()
            remove_socket(path)


@asynccontextmanager
async def accepting(
    listener: Listener, on_client: "Callable[[asyncio.StreamReader, asyncio.StreamWriter], None]"
) -> AsyncIterator[None]:
    """Hands over each connection from this user, until the block ends."""
    import asyncio

    server = await asyncio.start_server(on_client, sock=listener.socket, backlog=socket.SOMAXCONN)
    try:
        yield
    finally:
        server.close()


def _bind(listening: socket.socket, folder: Path) -> Path:
    """Binds in `folder`, or in /tmp if its path is too long for a socket or its file system cannot hold one."""
    import tempfile

    path = folder / _SOCKET_NAME
    if len(bytes(path)) <= _MAX_PATH_BYTES:
        with suppress(OSError):
            path.unlink(missing_ok=True)
            listening.bind(str(path))
            return path
    # Not TMPDIR: it may be long too, or belong to the one editor that happened to start the daemon.
    path = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir="/tmp"), _SOCKET_NAME)
    listening.bind(str(path))
    return path


def remove_socket(path: Path) -> None:
    """Removes a socket file unless somebody listens: the record in a copied home names the socket of the original."""
    if not (is_private(path.parent) and path.is_socket()):
        return
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        if probe.connect_ex(str(path)) != 0:
            path.unlink()
            if path.parent.name.startswith(_FOLDER_PREFIX):
                path.parent.rmdir()


def detached_options() -> dict[str, Any]:
    """Returns the options of `Popen` that keep a child away from our terminal and its signals."""
    return {"start_new_session": True}


def detach() -> None:
    """Goes on in an orphaned child, which outlives an editor that ends its process tree."""
    if os.fork():
        os._exit(0)


def request_stop(folder: Path, pid: int) -> None:
    """Asks the daemon that listens in `folder` to stop, if it is still there."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)


def is_stop_requested(folder: Path) -> bool:
    """Tells whether a request to stop has come other than by a signal."""
    return False


def kill_command(pid: int) -> str:
    return f"kill -9 {pid}"


def input_ends_within(seconds: float) -> bool:
    """Waits for the writer of standard input to close it, without reading any."""
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    return bool(poll.poll(seconds * 1000))
