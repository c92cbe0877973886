"""Who goes first. Sessions work in threads, but share one interpreter."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BUSY_WITHIN_S, _GIVEN_S, _STRETCH_S = 0.1, 0.002, 0.0005
RIGHT_OF_WAY_S = 0.04


class Traffic:
    """Made on the event loop. `changed_at` is when any session last changed, by `time.monotonic`."""

    def __init__(self) -> None:
        self.changed_at = 0.0
        self._loop_thread = threading.get_ident()
        self._passing: asyncio.Event | None = None
        self._passing_since = 0.0

    @contextmanager
    def right_of_way(self) -> Iterator[None]:
        """For a step that compacts. Among other sessions' steps it would take four times as long as alone.

        It ends after `RIGHT_OF_WAY_S` in any case, so a slow one holds up nobody for longer.
        """
        self._passing = passing = asyncio.Event()
        self._passing_since = time.monotonic()
        timer = asyncio.get_running_loop().call_later(RIGHT_OF_WAY_S, passing.set)
        try:
            yield
        finally:
            timer.cancel()
            passing.set()

    async def wait_for_way(self) -> None:
        if self._passing:
            await self._passing.wait()

    def give_way(self) -> None:
        """For a thread with long work. Python shares its lock so unfairly that steps would take four times as long."""
        if threading.get_ident() == self._loop_thread:
            return  # Those that it would wait for need the loop.
        if time.monotonic() - self.changed_at < _BUSY_WITHIN_S:
            time.sleep(_GIVEN_S)
        passing, end = self._passing, self._passing_since + RIGHT_OF_WAY_S  # The loop may be gone.
        while passing and not passing.is_set() and time.monotonic() < end:
            time.sleep(_GIVEN_S)

    def pausing(self) -> Callable[[], None]:
        """`give_way` for work in tiny steps: it does so only after each stretch of them."""
        next_pause = 0.0

        def pause() -> None:
            nonlocal next_pause
            if time.monotonic() > next_pause:
                self.give_way()
                next_pause = time.monotonic() + _STRETCH_S

        return pause
