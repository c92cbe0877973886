"""Keeps a loaded session's derived files near its log, in the pauses between its steps."""

import asyncio
import time

from sidecar.sessions.loaded import LoadedSession
from sidecar.sessions.runtime import Actor, Runtime

_PAUSE_S = 0.2
_SLICE = 100


class Maintenance:
    def __init__(self, runtime: Runtime, actor: Actor, loaded: LoadedSession) -> None:
        self._runtime, self._actor, self._loaded = runtime, actor, loaded
        self._changed_at = 0.0
        self._is_stopped = False
        self._indexing: asyncio.Task[None] | None = None

    def after_change(self) -> None:
        self._changed_at = time.monotonic()
        if self._loaded.store.untidy:
            self._actor.later(self._write_snapshots)
        if self._indexing is None or self._indexing.done():
            self._indexing = asyncio.create_task(self._index())

    def stop(self) -> None:
        self._is_stopped = True
        if self._indexing:
            self._indexing.cancel()

    async def _write_snapshots(self) -> None:
        if not self._is_stopped:
            await self._runtime.in_thread(self._loaded.store.tidy, self._loaded.session)

    async def _index(self) -> None:
        """Indexes a slice at a time. One that makes no progress ends it until the next change."""
        loaded = self._loaded
        while lag := loaded.archive.lag(loaded.session):
            if (wait := self._changed_at + _PAUSE_S - time.monotonic()) > 0:
                await asyncio.sleep(wait)
                continue
            async with self._runtime.indexing:
                async with self._actor:  # So that it never starts during a redaction.
                    before = loaded.session
                    indexed = loaded.start_read(loaded.archive.catch_up, before, _SLICE)
                await indexed
            if loaded.session is before and loaded.archive.lag(before) == lag:
                return
