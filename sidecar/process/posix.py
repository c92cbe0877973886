"""What the shared daemon needs from a POSIX system: private folders, a lock, a socket, a process, a signal."""

import errno
import os
import select
import signal
import socket
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SOCKET_NAME = "daemon.sock"
_FOLDER_PREFIX = "sidecar-"
_MAX_PATH_BYTES = 103  # macOS; Linux allows 107.


def has_unix_sockets() -> bool:
    """Tells whether this system can run a shared daemon."""
    return hasattr(socket, "AF_UNIX") and hasattr(os, "fork")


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
    import fcntl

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
def listen(folder: Path) -> Iterator[socket.socket]:
    """Listens on a new socket, and removes its file at the end."""
    with socket.socket(socket.AF_UNIX) as listening:
        path = _bind(listening, folder)
        try:
            listening.listen(socket.SOMAXCONN)
            yield listening
        finally:
            listening.close()
            remove_socket(path)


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


def spawn(command: Sequence[str], environment: Mapping[str, str], timeout_s: float) -> str:
    """Starts a daemon in a session of its own. Returns what it wrote to standard error, once it has closed that."""
    import subprocess

    try:
        started = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd="/",  # It must not keep a workspace's folder in use.
            env=environment,
            start_new_session=True,
            timeout=timeout_s,
        )
    except subprocess.TimeoutExpired:
        return f"It was not ready after {timeout_s} s."
    return started.stderr.decode(errors="replace").strip()


def detach() -> None:
    """Goes on in an orphaned child, which outlives an editor that ends its process tree."""
    if os.fork():
        os._exit(0)


def terminate(pid: int) -> None:
    """Asks a process to stop, if it is still there."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)


def input_ends_within(seconds: float) -> bool:
    """Waits for the writer of standard input to close it, without reading any."""
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    return bool(poll.poll(seconds * 1000))
