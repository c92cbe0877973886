"""Says when some files may have changed."""

import logging
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import anyio

_log = logging.getLogger(__name__)

RECHECK_S = 2.0
"""Covers what no event reports: a change just before the watch began, a network drive, a system out of watches."""
_LONGEST_BURST_MS = 400


async def watch_files(files: Sequence[Path], check: Callable[[], None]) -> None:
    """Calls `check` after anything happens near the files, until cancelled."""
    stop = anyio.Event()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_follow, files, check, stop)
        try:
            await anyio.sleep_forever()
        finally:
            stop.set()  # watchfiles waits in a thread that cancellation does not reach.


async def _follow(files: Sequence[Path], check: Callable[[], None], stop: anyio.Event) -> None:
    # Its line for each change would go to the daemon's log, which is itself in a watched folder.
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    warned = False
    while not stop.is_set():
        check()
        try:
            await _follow_folders(files, check, stop)
        except (ImportError, OSError, RuntimeError) as error:
            if not warned:
                _log.warning("Cannot watch the configuration (%s); reading it every %g s instead.", error, RECHECK_S)
            warned = True
            await anyio.sleep(RECHECK_S)


async def _follow_folders(files: Sequence[Path], check: Callable[[], None], stop: anyio.Event) -> None:
    """Watches the files' folders, until the files have come to depend on other ones."""
    import watchfiles  # Late, so that a platform where it does not load still reads its configuration.

    folders = _folders(files)
    changes = watchfiles.awatch(
        *folders,
        watch_filter=None,
        recursive=False,
        debounce=_LONGEST_BURST_MS,
        stop_event=stop,
        rust_timeout=int(RECHECK_S * 1000),
        yield_on_timeout=True,
    )
    async with aclosing(changes):
        async for _ in changes:
            if _folders(files) != folders:
                return
            check()


def _folders(files: Sequence[Path]) -> dict[Path, int]:
    """The nearest folder that exists above each file and above its link's target, with its inode.

    Folders are watched, not files, because editors save by replacing the file.
    """
    folders: dict[Path, int] = {}
    for file in files:
        for place in (file, file.resolve()):
            for folder in place.parents:
                with suppress(OSError):
                    folders[folder.resolve()] = folder.stat().st_ino
                    break
    return folders
