"""What the shared daemon needs from Windows. `posix` says what each function does.

Python has no Unix sockets here, so the daemon listens on loopback, and the socket's file holds the port and two keys.
A client sends the first key, so only who can read the private folder gets in. The daemon answers with the second, so
a client sends nothing more to a program that has taken over a dead daemon's port. Each new socket has new keys.
"""

import os
import re
import socket
import stat
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from hmac import compare_digest
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sidecar.process import win32

if TYPE_CHECKING:
    import asyncio

assert sys.platform == "win32"

_SOCKET_NAME = "daemon.port"
_LOOPBACK = "127.0.0.1"
_KEY_BYTES = 32
_ANSWER_TIMEOUT_S = 30  # A daemon that is starting listens before it can answer.
_MOST_STRANGERS = 64  # Connections that have yet to send a key. `select` fails beyond 512 sockets.
_DETACHED = "_SIDECAR_DETACHED"
_ADMINISTRATORS = ("SY", "BA", "LA")  # Like root, they can take any file anyway.
_OWNERS = ("CO", "OW")


class Listener(NamedTuple):
    socket: socket.socket
    path: Path
    client_key: bytes
    daemon_key: bytes


def is_private(folder: Path) -> bool:
    try:
        if not _is_real_folder(folder):
            return False
        owner, access_list = _security_of(folder)
    except OSError:
        return False
    trusted = {win32.current_user(), *_ADMINISTRATORS, *_OWNERS}
    entries = [entry.split(";") for entry in re.findall(r"\((.*?)\)", access_list)]
    allowed = {entry[5] for entry in entries if entry[0] != "D"}
    return owner in trusted and bool(entries) and allowed <= trusted  # Without a list, everyone has access.


def make_private(folder: Path) -> bool:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if _is_real_folder(folder) and not is_private(folder):
        with suppress(OSError):
            win32.set_access_list(folder, f"D:P(A;OICI;FA;;;{win32.current_user()})(A;OICI;FA;;;SY)")
    return is_private(folder)


def _is_real_folder(folder: Path) -> bool:
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_reparse_tag != stat.IO_REPARSE_TAG_MOUNT_POINT


def _security_of(folder: Path) -> tuple[str, str]:
    owner, _, access_list = win32.security_of(folder).removeprefix("O:").partition("D:")
    return owner, access_list


@contextmanager
def probing_lock(path: Path) -> Iterator[bool]:
    with ExitStack() as stack:
        is_held = False
        with suppress(FileNotFoundError, NotADirectoryError):
            descriptor = stack.enter_context(path.open("rb")).fileno()
            if win32.lock_shared(descriptor):
                stack.callback(win32.unlock, descriptor)  # Closing the file unlocks it only some time later.
            else:
                is_held = True
        yield is_held


def connect(path: Path) -> socket.socket | None:
    if not is_private(path.parent):
        return None
    with suppress(OSError, ValueError, OverflowError), ExitStack() as on_failure:
        port, client_key, daemon_key = path.read_text("ascii").split()
        connection = on_failure.enter_context(socket.socket())
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(_ANSWER_TIMEOUT_S)
        connection.connect((_LOOPBACK, int(port)))
        connection.sendall(bytes.fromhex(client_key))
        answer = b""
        while len(answer) < _KEY_BYTES and (more := connection.recv(_KEY_BYTES - len(answer))):
            answer += more
        if compare_digest(answer, bytes.fromhex(daemon_key)):
            connection.settimeout(None)
            on_failure.pop_all()
            return connection
    return None


@contextmanager
def listen(folder: Path) -> Iterator[Listener]:
    from sidecar.storage import files

    with socket.socket() as listening:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        listening.bind((_LOOPBACK, 0))
        listening.listen(socket.SOMAXCONN)
        listener = Listener(listening, folder / _SOCKET_NAME, os.urandom(_KEY_BYTES), os.urandom(_KEY_BYTES))
        text = f"{listening.getsockname()[1]} {listener.client_key.hex()} {listener.daemon_key.hex()}\n"
        files.discard(_stop_request(folder, os.getpid()))  # It was meant for an earlier process with this id.
        files.replace_file(listener.path, text.encode())
        try:
            yield listener
        finally:
            files.discard(listener.path)
            files.discard(_stop_request(folder, os.getpid()))


@asynccontextmanager
async def accepting(
    listener: Listener, on_client: "Callable[[asyncio.StreamReader, asyncio.StreamWriter], None]"
) -> AsyncIterator[None]:
    import asyncio

    loop = asyncio.get_running_loop()
    strangers: list[asyncio.Task[None]] = []

    async def admit(connection: socket.socket) -> None:
        with suppress(OSError, EOFError), ExitStack() as on_failure:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            reader, writer = await asyncio.open_connection(sock=connection)
            on_failure.callback(writer.close)
            if compare_digest(await reader.readexactly(_KEY_BYTES), listener.client_key):
                writer.write(listener.daemon_key)
                on_failure.pop_all()
                on_client(reader, writer)

    async def accept() -> None:
        while True:
            with suppress(OSError):
                connection, _ = await loop.sock_accept(listener.socket)
                strangers[:] = [task for task in strangers if not task.done()]
                if len(strangers) >= _MOST_STRANGERS:
                    strangers.pop(0).cancel()
                strangers.append(asyncio.create_task(admit(connection)))
            await asyncio.sleep(0)

    listener.socket.setblocking(False)
    accepter = asyncio.create_task(accept())
    try:
        yield
    finally:
        for task in (tasks := [accepter, *strangers]):
            task.cancel()
        await asyncio.wait(tasks)
        listener.socket.close()


def remove_socket(path: Path) -> None:
    """Leaves the file: the next daemon replaces it, and the record in a copied home names that of the original."""


def detached_options() -> dict[str, Any]:
    import subprocess

    # A hidden console of its own. With none at all, a virtual environment's launcher would open a window.
    return {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}


def detach() -> None:
    """There is no fork, so the child runs this command again."""
    import subprocess

    if os.environ.pop(_DETACHED, None):
        return
    # As multiprocessing does, this goes round a virtual environment's launcher, which would keep standard error open.
    command = [getattr(sys, "_base_executable", sys.executable), *sys.orig_argv[1:]]
    environment = os.environ | {_DETACHED: "1", "__PYVENV_LAUNCHER__": sys.executable}
    # Without a launcher it needs no console, whose host might inherit standard error too.
    flags, nothing = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP, subprocess.DEVNULL

    def start(flags: int) -> None:
        subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=2, env=environment, creationflags=flags)

    try:
        start(flags | subprocess.CREATE_BREAKAWAY_FROM_JOB)
    except PermissionError:  # The editor's job lets no process leave it.
        start(flags)
    os._exit(0)


def request_stop(folder: Path, pid: int) -> None:
    """Windows has no signal that another program can send and a daemon can handle, so this leaves a file."""
    _stop_request(folder, pid).touch()


def is_stop_requested(folder: Path) -> bool:
    return _stop_request(folder, os.getpid()).exists()


def _stop_request(folder: Path, pid: int) -> Path:
    return folder / f"stop-{pid}"


def kill_command(pid: int) -> str:
    return f"taskkill /f /pid {pid}"


def input_ends_within(seconds: float) -> bool:
    if stat.S_ISFIFO(os.fstat(0).st_mode) and not win32.is_pipe_connected(0):
        return True
    time.sleep(seconds)
    return False
