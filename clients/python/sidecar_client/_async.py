"""The async client, for asyncio and Trio. It shares the threaded connection, and a portal brings news into the loop."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from threading import get_ident
from typing import Any, Self, TypeVar

import anyio
from anyio.from_thread import BlockingPortal

import sidecar_protocol as wire
from sidecar_client._base import ClientMethods
from sidecar_client._connection import Id
from sidecar_client._errors import log
from sidecar_client._flavors import Awaiting
from sidecar_client._program import Command
from sidecar_client._session import SessionMethods

Result = TypeVar("Result")


class AsyncSession(SessionMethods, Awaiting):
    """One conversation. `AsyncClient.open` and `AsyncClient.session` return one."""

    async def send(
        self, create: Callable[..., Awaitable[Result]], messages: Iterable[object] | None = None, **arguments: Any
    ) -> Result:
        """`Session.send`, for an async SDK's `create`."""
        return await self._send(lambda request: create(**request), messages, arguments)


class AsyncClient(ClientMethods[AsyncSession], Awaiting):
    """`Client` for `async with`. Cancelling a task cancels its request.

    Callbacks run in the event loop, and may be async. `complete(params)` runs as a task, which the daemon may cancel.
    """

    _session_type = AsyncSession

    def __init__(
        self,
        *,
        private: bool = False,
        command: Command | None = None,
        env: Mapping[str, str] | None = None,
        complete: Callable[[wire.CompleteParams], Awaitable[wire.CompleteResult]] | None = None,
        timeout: float | None = None,
        reconnect: bool = False,
        client_id: str | None = None,
    ) -> None:
        super().__init__(timeout, reconnect, client_id)
        self._complete = complete
        self._begin = partial(self._connect, command, private, env, complete is not None)

    async def __aenter__(self) -> Self:
        self._loop_thread = get_ident()
        self._errands, self._errands_due = anyio.create_memory_object_stream[Callable[[], object]](math.inf)
        self._portal = await BlockingPortal().__aenter__()
        self._tasks = await anyio.create_task_group().__aenter__()
        self._dispatcher = anyio.get_current_task().id
        self._tasks.start_soon(self._dispatch)
        try:
            await self._begin()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        # The body's exception is not passed on to the task groups, which would wrap it in an ExceptionGroup.
        try:
            with anyio.CancelScope(shield=True):
                if self._started:
                    await anyio.to_thread.run_sync(self._connection.close)
        finally:
            self._errands.close()
            try:
                await self._tasks.__aexit__(None, None, None)
            finally:
                await self._portal.__aexit__(None, None, None)

    async def drain(self) -> None:
        """Waits until the callbacks have seen every notification so far. In a callback it returns at once."""
        if anyio.get_current_task().id != self._dispatcher:
            reached = anyio.Event()
            with suppress(anyio.ClosedResourceError):
                self._errands.send_nowait(reached.set)
                await reached.wait()

    async def _wait(self, future: Future[Result], timeout: float | None) -> Result:
        done = anyio.Event()
        future.add_done_callback(lambda _: self._in_loop(done.set))
        with anyio.fail_after(timeout):
            await done.wait()
        return future.result()

    def _in_loop(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError, anyio.ClosedResourceError, anyio.BrokenResourceError):  # The client has closed.
            if get_ident() == self._loop_thread:
                function()
            else:
                self._portal.call(function)

    def _deliver(self, event: str, value: object) -> None:
        self._in_loop(partial(self._errands.send_nowait, partial(self._run_callbacks, event, value)))

    async def _dispatch(self) -> None:
        self._dispatcher = anyio.get_current_task().id
        with self._errands_due:
            async for errand in self._errands_due:
                if isawaitable(outcome := errand()):
                    await outcome

    async def _run_callbacks(self, event: str, value: object) -> None:
        for callback in self._listeners(event, value):
            try:
                if isawaitable(outcome := callback(value)):
                    await outcome
            except Exception:
                log.exception("A callback for %s raised.", event)

    def _start_completion(self, request_id: Id, params: wire.CompleteParams) -> None:
        async def complete(scope: anyio.CancelScope) -> None:
            with scope:
                try:
                    self._end_completion(request_id, await self._complete(params) if self._complete else None)
                except Exception as error:
                    self._end_completion(request_id, error)

        def start() -> None:
            scope = anyio.CancelScope()
            self._completions[request_id] = partial(self._in_loop, scope.cancel)
            self._tasks.start_soon(complete, scope)

        self._in_loop(start)
