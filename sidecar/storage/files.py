"""The few operations through which storage changes the disk, so that tests can fail each one."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from sidecar.errors import Refusal

FILE_MODE = 0o600
FOLDER_MODE = 0o700
TEMPORARY = ".tmp"
BLOCK = 1 << 20
OPEN_FILES_CAN_MOVE = sys.platform != "win32"
"""Windows refuses to replace or remove an open file, and to rename a folder that holds one."""

_IN_USE_WAIT_S = 2
_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)

Sink = Callable[[bytes], None]


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync(descriptor: int) -> None:
    """Returns once the data is on disk. On macOS, `fsync` leaves it in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # As on a network share.
                raise
    os.fsync(descriptor)


def truncate(descriptor: int, size: int) -> None:
    os.ftruncate(descriptor, size)


def rename(source: Path, target: Path) -> None:
    _once_free(lambda: source.replace(target))


def remove(path: Path) -> None:
    """Removes a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        _once_free(lambda: shutil.rmtree(path))
    else:
        _once_free(lambda: path.unlink(missing_ok=True))


def _once_free(change: Callable[[], object]) -> None:
    """Makes a change, waiting on Windows for a short-lived reader such as a virus scanner or `sidecar list`."""
    deadline = time.monotonic() + _IN_USE_WAIT_S
    while True:
        try:
            change()
            return
        except PermissionError:
            if OPEN_FILES_CAN_MOVE or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def discard(path: Path) -> None:
    """Removes a leftover. If that fails, a later sweep gets it."""
    with suppress(OSError):
        remove(path)


def size_of(path: Path | os.DirEntry[str]) -> int:
    """The bytes of a file, or of all the files in a folder. What vanishes meanwhile counts for nothing."""
    try:
        if not path.is_dir():
            return path.stat().st_size
        with os.scandir(path) as entries:
            return sum(size_of(entry) for entry in entries if not entry.is_symlink())
    except OSError:
        return 0


def open_to_append(path: Path, *, new: bool = False) -> int:
    flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0) | (os.O_CREAT | os.O_EXCL if new else 0)
    return os.open(path, flags, FILE_MODE)


def sync_folder(path: Path) -> None:
    """Makes the names in a folder durable."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        share_all, allow_folder = 7, 0x02000000  # FILE_SHARE_*, FILE_FLAG_BACKUP_SEMANTICS
        try:
            handle = _winapi.CreateFile(
                str(path), _winapi.GENERIC_WRITE, share_all, 0, _winapi.OPEN_EXISTING, allow_folder, 0
            )
        except PermissionError:  # We may be allowed to add a folder to it, and no more.
            return
        descriptor, unsupported = msvcrt.open_osfhandle(handle, os.O_NOINHERIT), (errno.EBADF, *_UNSUPPORTED)
    else:
        descriptor, unsupported = os.open(path, os.O_RDONLY), ()
    try:
        sync(descriptor)
    except OSError as error:
        if error.errno not in unsupported:
            raise
    finally:
        os.close(descriptor)


def make_folder(path: Path, *, durable: bool = False) -> None:
    """Makes a private folder. Unlike `mkdir(parents=True)`, this makes the parents private too."""
    if not path.is_dir():
        make_folder(path.parent, durable=durable)
        path.mkdir(FOLDER_MODE, exist_ok=True)
        if durable:
            sync_folder(path.parent)


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """An unused name beside `path`. Whatever still has that name at the end is removed."""
    name = path.with_name(f"{path.name}.{token_hex(6)}{TEMPORARY}")
    try:
        yield name
    finally:
        discard(name)


@contextmanager
def writing(path: Path, *, durable: bool) -> Iterator[Sink]:
    """Makes a new file from pieces of any size."""
    descriptor = open_to_append(path, new=True)
    pending = bytearray()

    def add(data: bytes) -> None:
        if len(pending) + len(data) < BLOCK:
            pending.extend(data)
        else:
            write(descriptor, bytes(pending))
            write(descriptor, data)
            pending.clear()

    try:
        yield add
        write(descriptor, bytes(pending))
        if durable:
            sync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Sink]:
    """Writes a file atomically. Unless it is `durable`, a power cut may leave it damaged."""
    make_folder(path.parent, durable=durable)
    with temporary(path) as draft:
        with writing(draft, durable=durable) as add:
            yield add
        rename(draft, path)
    if durable:
        sync_folder(path.parent)


def replace_file(path: Path, data: bytes, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as add:
        add(data)


@contextmanager
def refusing(action: str) -> Iterator[None]:
    """Turns a fault of the disk into the error that a client gets."""
    try:
        yield
    except OSError as error:
        raise Refusal("storageFailed", f"Could not {action}: {error}") from error
