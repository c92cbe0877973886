"""The few operations through which storage changes the disk, so that tests can fail each one."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from sidecar.errors import Refusal

FILE_MODE = 0o600
FOLDER_MODE = 0o700
TEMPORARY = ".tmp"
BLOCK = 1 << 20

Sink = Callable[[bytes], None]


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync(descriptor: int) -> None:
    os.fsync(descriptor)


def truncate(descriptor: int, size: int) -> None:
    os.ftruncate(descriptor, size)


def rename(source: Path, target: Path) -> None:
    source.replace(target)


def remove(path: Path) -> None:
    """Removes a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Removes a leftover. If that fails, a later sweep gets it."""
    with suppress(OSError):
        remove(path)


def open_to_append(path: Path, *, new: bool = False) -> int:
    flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0) | (os.O_CREAT | os.O_EXCL if new else 0)
    return os.open(path, flags, FILE_MODE)


def sync_folder(path: Path) -> None:
    """Makes the names in a folder durable. Windows has no way to, and no need."""
    if os.name != "nt":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            sync(descriptor)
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
