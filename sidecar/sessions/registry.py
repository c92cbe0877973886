"""The sessions that the daemon has in hand, and when it lets go of them."""

import asyncio
import time
from functools import partial
from heapq import nlargest
from operator import attrgetter

import anyio

from sidecar.sessions.client import Client
from sidecar.sessions.live import LiveSession
from sidecar.sessions.surroundings import Surroundings

_MOST_LOADED = 48  # Each holds its history and a few open files. Loading one again takes milliseconds.
_LONGEST_SWEEP_PAUSE_S = 10
_LAST_USED = attrgetter("last_used")


class Registry:
    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self._sessions: dict[str, LiveSession] = {}

    def __getitem__(self, session_id: str) -> LiveSession:
        """Never waits, so that requests reach the actor in the order that they came. It may not exist on disk."""
        if session_id not in self._sessions:
            self.sweep()
            self._sessions[session_id] = LiveSession(session_id, self.surroundings)
        return self._sessions[session_id]

    def all(self) -> list[LiveSession]:
        return list(self._sessions.values())

    def leave(self, client: Client) -> None:
        for live in self.all():
            self.close(live, client)
        self.sweep()

    def close(self, live: LiveSession, client: Client) -> None:
        """A lease ends with its window."""
        if live.windows.leave(client):
            live.announce("turn")

    def sweep(self) -> None:
        """Unloads what is deserted, idle or too much, and forgets what is unloaded and followed by nobody."""
        idle_since = time.monotonic() - self.surroundings.configuration.daemon.idle_session_s
        loaded = sorted((live for live in self.all() if live.stored), key=_LAST_USED, reverse=True)
        for rank, live in enumerate(loaded):
            is_spare = live.windows.holder is None and (rank >= _MOST_LOADED or live.last_used < idle_since)
            if is_spare and live.is_quiet:
                live.actor.tell(live.unload)
            elif live.windows.are_gone:
                live.actor.tell(partial(_unload_if_deserted, live))
        unused = [live for live in self.all() if live.is_quiet and not (live.stored or live.windows.following)]
        # A connection that comes back with its array must not be taken for another one.
        remembered = nlargest(_MOST_LOADED, (live for live in unused if live.arrays.has_hosts), key=_LAST_USED)
        for live in unused:
            if not live.windows.holder and live not in remembered:
                del self._sessions[live.id]

    async def keep_sweeping(self) -> None:
        while True:
            await anyio.sleep(min(self.surroundings.configuration.daemon.idle_session_s / 2, _LONGEST_SWEEP_PAUSE_S))
            self.sweep()

    async def unload_all(self) -> None:
        await asyncio.gather(*(live.actor.ask(live.unload) for live in self.all()), return_exceptions=True)


async def _unload_if_deserted(live: LiveSession) -> None:
    """Frees its lock for another process. A summary may finish first, for the window that comes back."""
    if live.windows.are_gone and not live.scheduler.running:
        await live.unload()
