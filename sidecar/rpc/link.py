"""The two ends of a connection as descriptors that the event loop can watch: a socket, or standard input and output."""

import os
import socket
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sidecar.process.streams import READ_BYTES, copy, widen, write_all

_FLUSH_TIMEOUT_S = 5


class Link(NamedTuple):
    """`read` and `write` never block. `write` returns how many bytes it took."""

    input: int
    output: int
    read: Callable[[], bytes]
    write: Callable[[Sequence[bytes | memoryview]], int]


def socket_link(connection: socket.socket) -> Link:
    if sys.platform != "win32":
        return _descriptor_link(connection.fileno(), connection.fileno())
    connection.setblocking(False)
    descriptor = connection.fileno()
    return Link(descriptor, descriptor, partial(connection.recv, READ_BYTES), lambda parts: connection.send(parts[0]))


@contextmanager
def stdio_link() -> Iterator[Link]:
    """Takes standard input and output for good: a stray `print`, or a child process, gets standard error."""
    with Path(os.devnull).open("r+b") as nothing:
        source, sink = os.dup(0), os.dup(1)
        os.dup2(nothing.fileno(), 0)
        os.dup2(2 if sys.stderr else nothing.fileno(), 1)
    if not (_can_watch(source) and _can_watch(sink)):
        with _bridge(source, sink) as connection:
            yield socket_link(connection)
        return
    modes = {descriptor: os.get_blocking(descriptor) for descriptor in (source, sink)}
    try:
        yield _descriptor_link(source, sink)
    finally:
        for descriptor, blocking in modes.items():  # The process that started us may share them.
            os.set_blocking(descriptor, blocking)


def _descriptor_link(source: int, sink: int) -> Link:
    os.set_blocking(source, False)
    os.set_blocking(sink, False)
    widen(sink)
    return Link(source, sink, partial(os.read, source, READ_BYTES), partial(os.writev, sink))


def _can_watch(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


@contextmanager
def _bridge(source: int, sink: int) -> Iterator[socket.socket]:
    """A socket that two threads join to files, a terminal or Windows pipes."""
    near, far = socket.socketpair()

    def pump(read: Callable[[int], bytes], write: Callable[[bytes], object], direction: int) -> None:
        copy(read, write)
        with suppress(OSError):
            far.shutdown(direction)

    inward = (partial(os.read, source), far.sendall, socket.SHUT_WR)
    outward = (far.recv, partial(write_all, sink), socket.SHUT_RDWR)
    threading.Thread(target=pump, args=inward, daemon=True).start()
    writer = threading.Thread(target=pump, args=outward, daemon=True)
    writer.start()
    with near:
        yield near
        with suppress(OSError):
            near.shutdown(socket.SHUT_WR)
        writer.join(_FLUSH_TIMEOUT_S)
