"""Joins standard input and output to a socket, with threads that work alike on pipes, sockets, files and terminals."""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CHUNK_BYTES = 2**18
_FLUSH_TIMEOUT_S = 5


@contextmanager
def stdio_socket() -> Iterator[socket.socket]:
    """Gives standard input and output as one socket. From then on a stray `print`, or a child, gets standard error."""
    with Path(os.devnull).open("r+b") as nothing:
        source, sink = os.dup(0), os.dup(1)
        os.dup2(nothing.fileno(), 0)
        os.dup2(2 if sys.stderr else nothing.fileno(), 1)
    near, far = socket.socketpair()

    def copy_output() -> None:
        with suppress(OSError):
            while data := far.recv(CHUNK_BYTES):
                write_all(sink, data)
        with suppress(OSError):
            far.shutdown(socket.SHUT_RDWR)

    make_blocking(source, sink)
    start_sending(source, far)
    output = threading.Thread(target=copy_output, daemon=True)
    output.start()
    with near:
        yield near
        with suppress(OSError):
            near.shutdown(socket.SHUT_WR)
        output.join(_FLUSH_TIMEOUT_S)


def start_sending(source: int, connection: socket.socket) -> None:
    """Starts a thread that sends all of `source` to `connection`, and then ends that direction."""

    def send() -> None:
        with suppress(OSError):
            while data := os.read(source, CHUNK_BYTES):
                connection.sendall(data)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()


def make_blocking(*descriptors: int) -> None:
    """Undoes a non-blocking mode that the parent process left on. Windows has none."""
    if sys.platform != "win32":
        for descriptor in descriptors:
            os.set_blocking(descriptor, True)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def close_stderr() -> None:
    """Closes standard error, which tells the forwarder that started this daemon that the start is over."""
    with Path(os.devnull).open("wb") as nothing:
        os.dup2(nothing.fileno(), 2)
