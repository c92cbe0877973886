"""Keeping a session's derived files near its log, after the reply and out of the next step's way."""

import asyncio
from collections.abc import Callable

from sidecar.daemon.actor import Actor
from sidecar.daemon.stored import Stored
from sidecar.daemon.surroundings import Surroundings

_AFTER_THE_REPLY_S = 0.002
_QUIET_S = 0.5
_INDEX_SLICE = 100  # Items. A search has to index about this many first, at most.


class Upkeep:
    def __init__(self, surroundings: Surroundings, actor: Actor, loaded: Callable[[], Stored | None]) -> None:
        self._surroundings, self._actor, self._loaded = surroundings, actor, loaded
        self._timer: asyncio.TimerHandle | None = None
        self._soon = False
        self._indexing = False

    def after_change(self, stored: Stored) -> None:
        if self._soon:
            return
        self.stop()
        is_behind = not self._indexing and stored.archive.lag(stored.session) >= _INDEX_SLICE
        self._soon = stored.store.untidy or is_behind
        delay = _AFTER_THE_REPLY_S if self._soon else _QUIET_S
        self._timer = asyncio.get_running_loop().call_later(delay, self._actor.tell, self._work)

    def stop(self) -> None:
        self._soon = False
        if self._timer:
            self._timer.cancel()

    async def _work(self) -> None:
        was_soon, self._soon = self._soon, False
        if not (stored := self._loaded()):
            return
        if stored.store.untidy:
            await self._surroundings.in_thread(lambda: stored.store.tidy(stored.session))
        lag = stored.archive.lag(stored.session)
        if was_soon and lag < _INDEX_SLICE:
            self._timer = asyncio.get_running_loop().call_later(_QUIET_S, self._actor.tell, self._work)
        elif lag and not self._indexing:
            self._indexing = True
            indexing = stored.start_read(lambda archive, session: archive.catch_up(session, _INDEX_SLICE))
            indexing.add_done_callback(lambda _: self._indexed(stored, lag))

    def _indexed(self, stored: Stored, lag_before: int) -> None:
        """An index that cannot be written makes no progress, and waits for the next change."""
        self._indexing = False
        if stored is self._loaded() and 0 < stored.archive.lag(stored.session) != lag_before:
            self.after_change(stored)
