"""What all sessions of one daemon share."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from sidecar.config.configuration import Configuration
from sidecar.daemon.vocabulary import Vocabulary

T = TypeVar("T")

_BUSY_WITHIN_S, _GIVEN_S = 0.1, 0.002
_MOST_THREADS = 64  # A session has one writer at a time, so this many can be slow before any other has to wait.


@dataclass
class Activity:
    """When any session last changed, by `time.monotonic`."""

    changed_at: float = 0.0

    def give_way(self) -> None:
        """For a thread with long work. Python shares its lock so unfairly that steps would take four times as long."""
        if time.monotonic() - self.changed_at < _BUSY_WITHIN_S:
            time.sleep(_GIVEN_S)


@dataclass(frozen=True)
class Surroundings:
    home: Path
    configuration: Configuration
    vocabulary: Vocabulary
    background: TaskGroup
    summary_calls: anyio.CapacityLimiter
    activity: Activity = field(default_factory=Activity)
    indexing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Or a pause would start every session's indexing at once, each with a thread and its memory."""
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(_MOST_THREADS, "session"))
    spare_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "spare"))
    """For work that nobody waits for."""

    def in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """A future and no task: this hop is on every step, and `anyio.to_thread` takes twice as long."""
        return asyncio.get_running_loop().run_in_executor(self.threads, work)
