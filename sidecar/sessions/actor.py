"""Runs a session's commands one at a time, in the order that they came."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from sidecar.errors import Refusal

T = TypeVar("T")
Command = Callable[[], Awaitable[T]]

_log = logging.getLogger(__name__)


class Actor:
    """A command runs in the actor's own task, so cancelling its caller can stop it starting, but never half-way."""

    def __init__(self) -> None:
        self._mailbox: deque[tuple[Command[Any], asyncio.Future[Any]]] = deque()
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None

    def ask(self, command: Command[T]) -> asyncio.Future[T]:
        """The command takes its place in the order now, not when the result is awaited."""
        loop = asyncio.get_running_loop()
        result: asyncio.Future[T] = loop.create_future()
        self._mailbox.append((command, result))
        self._task = self._task or loop.create_task(self._work())
        return result

    def tell(self, command: Command[Any]) -> None:
        self.ask(command).add_done_callback(_log_failure)

    async def _work(self) -> None:
        while self._mailbox:
            command, result = self._mailbox.popleft()
            if result.cancelled():
                continue
            try:
                value = await command()
            except Exception as error:
                if not result.cancelled():
                    result.set_exception(error)
            else:
                if not result.cancelled():
                    result.set_result(value)
        self._task = None


def _log_failure(result: asyncio.Future[Any]) -> None:
    if isinstance(error := result.exception(), Refusal):
        _log.warning("A background command was refused: %s", error.data.reason)
    elif error:
        _log.error("A background command failed", exc_info=error)
