"""What all sessions of one daemon share, and the actor that puts one session's work in order."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from sidecar.config.configuration import Configuration
from sidecar.errors import Refusal
from sidecar.sessions.clients import Client
from sidecar.sessions.vocabulary import Vocabulary

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_MOST_THREADS = 64  # A session has one writer at a time, so this many can be slow before any other has to wait.
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    home: Path
    configuration: Configuration
    vocabulary: Vocabulary
    background: TaskGroup
    indexing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Lets one session index at a time, to bound memory."""
    list_watchers: set[Client] = field(default_factory=set)
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(_MOST_THREADS, "session"))
    _slots: WeakValueDictionary[Hashable, anyio.CapacityLimiter] = field(default_factory=WeakValueDictionary)

    def summary_slots(self, destination: Hashable) -> anyio.CapacityLimiter:
        """Limits the summary calls to one client or server. Each has its own, so a dead one holds up no other."""
        slots = self._slots.setdefault(destination, anyio.CapacityLimiter(1))
        slots.total_tokens = self.configuration.daemon.max_summary_calls
        return slots

    async def in_thread(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Runs blocking work to its end, even if the caller is cancelled meanwhile."""
        return await uninterrupted(asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments))


async def uninterrupted(work: asyncio.Future[T]) -> T:
    """Waits for `work` through any cancellation, which `raise_if_cancelled` can take up later."""
    while not work.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([work])
    return work.result()


def raise_if_cancelled() -> None:
    """Raises CancelledError if the task was cancelled during an `uninterrupted` wait."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


class Actor:
    """Gives a session to one task at a time, in the order that they ask: `async with actor` is one turn.

    Every wait within a turn is `uninterrupted`. So a cancellation can stop a turn from starting but never half-way,
    and a call that is refused as cancelled has changed nothing.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._wanted = 0
        self._errands: set[asyncio.Task[None]] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._wanted or self._errands)

    async def __aenter__(self) -> None:
        self._wanted += 1
        try:
            await self._lock.acquire()
        except BaseException:
            self._wanted -= 1
            raise

    async def __aexit__(self, *_: object) -> None:
        self._wanted -= 1
        self._lock.release()

    def later(self, work: Callable[[*Arguments], Coroutine[Any, Any, None]], *arguments: *Arguments) -> None:
        """Gives `work` a turn of its own, for which nobody waits."""

        async def in_turn() -> None:
            try:
                async with self:
                    await work(*arguments)
            except Refusal as refusal:
                _log.warning("Background work was refused: %s", refusal.data.reason)
            except Exception:
                _log.exception("Background work failed")

        errand = asyncio.create_task(in_turn())
        self._errands.add(errand)
        errand.add_done_callback(self._errands.discard)
