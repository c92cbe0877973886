"""What all sessions of one daemon share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from sidecar.config.configuration import Configuration
from sidecar.sessions.traffic import Traffic
from sidecar.sessions.vocabulary import Vocabulary

T = TypeVar("T")

_MOST_THREADS = 64  # A session has one writer at a time, so this many can be slow before any other has to wait.


@dataclass(frozen=True)
class Surroundings:
    home: Path
    configuration: Configuration
    vocabulary: Vocabulary
    background: TaskGroup
    summary_calls: anyio.CapacityLimiter
    traffic: Traffic = field(default_factory=Traffic)
    indexing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Or a pause would start every session's indexing at once, each with a thread and its memory."""
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(_MOST_THREADS, "session"))
    spare_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "spare"))
    """For work that nobody waits for."""

    def in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """A future and no task: this hop is on every step, and `anyio.to_thread` takes twice as long."""
        return asyncio.get_running_loop().run_in_executor(self.threads, work)
