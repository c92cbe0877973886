"""The proxy's connection to the daemon, which may be absent, die or hang at any time."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus

from sidecar_client import AsyncClient, SidecarError, TimedOut
from sidecar_protocol import CompleteParams, CompleteResult

T = TypeVar("T")

SUMMARY_WAIT_S = 45
"""The longest that a request waits for a summary. Qwen Code, the least patient agent, waits 120 s for a reply."""
_LONGEST_CALL_S = SUMMARY_WAIT_S + 30
_SLOW_S, _HUNG_S = 2, 8


class DaemonLink:
    """`listen` is given the client once, to register its callbacks."""

    def __init__(
        self,
        tasks: TaskGroup,
        environment: Mapping[str, str],
        complete: Callable[[CompleteParams], Awaitable[CompleteResult]],
        listen: Callable[[AsyncClient], None],
    ) -> None:
        self._tasks, self._environment, self._complete, self._listen = tasks, environment, complete, listen
        self._client: AsyncClient | None = None
        self._connecting = asyncio.Lock()
        self._calls: set[asyncio.Task[object]] = set()
        self._ping: asyncio.Task[object] | None = None
        self._pinged_at = 0.0

    async def call(self, work: Callable[[AsyncClient], Awaitable[T]]) -> T:
        """Raises `SidecarError`. The work goes on if its caller is cancelled, and so does a summary that it started."""
        if not self._is_hung:
            task, deadline = self.start(work), time.monotonic() + _LONGEST_CALL_S
            while not self._is_hung and time.monotonic() < deadline:
                await asyncio.wait([task], timeout=_SLOW_S)
                if task.done():
                    return task.result()
                if self._ping is None or self._ping.done():  # Tells a daemon that is busy from one that hangs.
                    self._ping, self._pinged_at = self.start(_ping), time.monotonic()
        raise TimedOut("The daemon does not answer.")

    def start(self, work: Callable[[AsyncClient], Awaitable[T]]) -> asyncio.Task[T]:
        """For work whose outcome nobody needs."""

        async def connected() -> T:
            async with self._connecting:
                self._client = client = self._client or await self._tasks.start(self._host)
            return await work(client)

        task = asyncio.create_task(connected())
        self._calls.add(task)
        task.add_done_callback(self._forget)
        return task

    async def finish(self) -> None:
        """Gives the last reports a moment to land."""
        if self._calls:
            await asyncio.wait(self._calls, timeout=_SLOW_S)

    @property
    def _is_hung(self) -> bool:
        return self._ping is not None and not self._ping.done() and time.monotonic() > self._pinged_at + _HUNG_S

    def _forget(self, task: asyncio.Task[object]) -> None:
        self._calls.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio logs it as never retrieved.

    async def _host(self, *, task_status: TaskStatus[AsyncClient]) -> None:
        command = [sys.executable, "-P", "-m", "sidecar", "connect"]
        client = AsyncClient(command=command, env=self._environment, complete=self._complete, reconnect=True)
        self._listen(client)
        async with client:
            task_status.started(client)
            await anyio.sleep_forever()


async def _ping(client: AsyncClient) -> None:
    with suppress(SidecarError):
        await client.session("ping").segments()
