"""The sessions that the daemon has in hand, and when it lets go of them."""

import asyncio
import time
from heapq import nlargest
from operator import attrgetter

import anyio

from sidecar.sessions.live import LiveSession
from sidecar.sessions.runtime import Runtime

_MOST_LOADED = 48  # Each holds its history and a few open files. Loading one again takes milliseconds.
_LONGEST_SWEEP_PAUSE_S = 10
_LAST_USED = attrgetter("last_used")


class Registry:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sessions: dict[str, LiveSession] = {}

    def __getitem__(self, session_id: str) -> LiveSession:
        """Finds or adds a session without waiting, so that requests reach its actor in the order that they came."""
        if session_id not in self._sessions:
            self.sweep()
            self._sessions[session_id] = LiveSession(session_id, self._runtime)
        return self._sessions[session_id]

    def all(self) -> list[LiveSession]:
        return list(self._sessions.values())

    def sweep(self) -> None:
        """Unloads what is deserted, idle or too much, and forgets what is unloaded and followed by nobody."""
        idle_since = time.monotonic() - self._runtime.configuration.daemon.idle_session_s
        loaded = sorted((live for live in self.all() if live.is_loaded), key=_LAST_USED, reverse=True)
        for rank, live in enumerate(loaded):
            is_spare = live.clients.lease_holder is None and (rank >= _MOST_LOADED or live.last_used < idle_since)
            if is_spare and live.is_quiet:
                live.actor.later(_unload_if_unused_since, live, live.last_used)
            elif live.clients.are_gone:
                live.actor.later(_unload_if_deserted, live)
        unused = [live for live in self.all() if live.is_quiet and not (live.is_loaded or live.clients.following)]
        # A connection that comes back with its array must not be taken for another one.
        with_views = (live for live in unused if any(client.connected for client in live.views))
        remembered = nlargest(_MOST_LOADED, with_views, key=_LAST_USED)
        for live in unused:
            if not live.clients.lease_holder and live not in remembered:
                del self._sessions[live.id]

    async def keep_sweeping(self) -> None:
        while True:
            await anyio.sleep(min(self._runtime.configuration.daemon.idle_session_s / 2, _LONGEST_SWEEP_PAUSE_S))
            self.sweep()

    async def unload_all(self) -> None:
        async def unload(live: LiveSession) -> None:
            async with live.actor:
                await live.unload()

        await asyncio.gather(*map(unload, self.all()), return_exceptions=True)


async def _unload_if_unused_since(live: LiveSession, moment: float) -> None:
    if live.last_used == moment:
        await live.unload()


async def _unload_if_deserted(live: LiveSession) -> None:
    """Frees the session's lock for another process. A summary may finish first, for the client that comes back."""
    if live.clients.are_gone and not live.scheduler.running:
        await live.unload()
