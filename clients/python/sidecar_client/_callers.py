"""How a blocking or an async caller waits for the host, whose methods block, and lends it a way to call the model."""

from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from threading import Event
from typing import Any, TypeVar

from sidecar_client._flavors import finish

Result = TypeVar("Result")
Work = Callable[[], Coroutine[Any, Any, Result]]


class BlockingCaller:
    """What it awaits never suspends."""

    async def run(self, function: Callable[[], Result]) -> Result:
        return function()

    def from_thread(self, work: Work[Result], cancelled: Event) -> Result:
        """Does work that uses the caller's SDK, for another thread."""
        return finish(work())


class AsyncCaller:
    """It imports anyio late, since a blocking program never needs that."""

    async def run(self, function: Callable[[], Result]) -> Result:
        """The function goes on if its caller is cancelled, and so does a summary that it started."""
        from anyio import lowlevel, to_thread

        self._loop = lowlevel.current_token()
        return await to_thread.run_sync(function, abandon_on_cancel=True)

    def from_thread(self, work: Work[Result], cancelled: Event) -> Result:
        """In the event loop of the latest `run`. If that ends first, as with one loop for each turn, in the next."""
        from anyio import RunFinishedError, from_thread, get_cancelled_exc_class

        async def attempt() -> list[Result]:
            """Ends quietly with its loop, since `asyncio.run` would print a traceback."""
            with suppress(get_cancelled_exc_class()):
                return [await work()]
            return []

        while not cancelled.is_set():
            loop = self._loop
            with suppress(RunFinishedError, CancelledError):
                if results := from_thread.run(attempt, token=loop):
                    return results[0]
            while self._loop is loop and not cancelled.wait(0.05):
                pass
        raise CancelledError


Caller = BlockingCaller | AsyncCaller


async def directly(function: Callable[..., Result], /, *positional: Any, **named: Any) -> Result:
    """Lets a blocking function stand where an async one is awaited."""
    return function(*positional, **named)
