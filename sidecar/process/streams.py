"""Blocking copies between descriptors. `sidecar connect` imports this, so it stays light."""

import os
import socket
import stat
import sys
from collections.abc import Callable
from contextlib import suppress

READ_BYTES = 2**16
_KERNEL_BUFFER_BYTES = 2**19


def copy(read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
    """Returns when the source ends or either side fails."""
    with suppress(OSError):
        while data := read(READ_BYTES):
            write(data)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def widen(descriptor: int) -> None:
    """Asks the kernel to take a whole model request in one write, where by default it would take several."""
    with suppress(OSError):
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            with socket.socket(fileno=os.dup(descriptor)) as duplicate:
                duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _KERNEL_BUFFER_BYTES)
        elif sys.platform == "linux":
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _KERNEL_BUFFER_BYTES)
