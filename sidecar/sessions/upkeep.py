"""Keeping a session's derived files near its log, after the reply and out of the next step's way."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from sidecar.compaction.notes import valid_note
from sidecar.draft import Draft
from sidecar.engine import rehearsal
from sidecar.sessions.actor import Actor
from sidecar.sessions.stored import Stored
from sidecar.sessions.surroundings import Surroundings
from sidecar_protocol.common import IdRanges
from sidecar_protocol.options import Options

_AFTER_THE_REPLY_S = 0.001
# Indexing competes with steps for the interpreter, so it waits until no session changes, as during model calls.
# With no such pause it goes ahead once a search would have to wait most of a second for the backlog.
_PAUSE_S = 0.2
_MOST_LAG = 1000
_PAUSE_IN_IMPORT_S = 1.0  # Longer than one batch takes. The mirror waits as long.
_SLICE = 100


class Upkeep:
    def __init__(self, surroundings: Surroundings, actor: Actor, loaded: Callable[[], Stored | None]) -> None:
        self._surroundings, self._actor, self._loaded = surroundings, actor, loaded
        self._changed_at, self._is_importing = 0.0, False
        self._tidying: asyncio.TimerHandle | None = None
        self._indexing: asyncio.Task[None] | None = None
        self._rehearsing: asyncio.Task[None] | None = None
        self._stage: int | None = None

    def after_change(self, stored: Stored, added: int = 0) -> None:
        self._changed_at, self._is_importing = time.monotonic(), added >= _SLICE
        self._surroundings.traffic.changed_at = self._changed_at
        if stored.store.untidy and self._tidying is None:
            delay = _PAUSE_IN_IMPORT_S if self._is_importing else _AFTER_THE_REPLY_S
            self._tidying = asyncio.get_running_loop().call_later(delay, self._actor.tell, self._tidy)
        if self._indexing is None or self._indexing.done():
            self._indexing = asyncio.create_task(self._index(stored))

    def after_request_without_model(self, stored: Stored, draft: Draft) -> None:
        """No summary job will get the next compaction ready, so it is rehearsed while the agent's model works."""
        stage = rehearsal.stage_of(draft)
        if stage != self._stage and (self._rehearsing is None or self._rehearsing.done()):
            self._stage = stage
            self._rehearsing = None if stage is None else asyncio.create_task(self._rehearse(stored, draft))

    def after_note(self, stored: Stored, draft: Draft) -> None:
        if noted := valid_note(draft):
            _begin_segment(stored, noted[1].source_ids, draft.options)

    def stop(self) -> None:
        for pending in (self._tidying, self._indexing, self._rehearsing):
            if pending:
                pending.cancel()
        self._tidying = self._indexing = self._rehearsing = self._stage = None

    async def _rehearse(self, stored: Stored, draft: Draft) -> None:
        async def begin_segment() -> None:
            _begin_segment(stored, leaving, draft.options)

        await asyncio.sleep(_AFTER_THE_REPLY_S)
        work = partial(rehearsal.rehearse, draft, self._surroundings.traffic.pausing())
        leaving = await asyncio.get_running_loop().run_in_executor(self._surroundings.spare_thread, work)
        await self._actor.ask(begin_segment)  # Through the actor, so never during a redaction.

    async def _tidy(self) -> None:
        self._tidying = None
        if stored := self._loaded():
            await self._surroundings.in_thread(lambda: stored.store.tidy(stored.session))

    def _next_pause(self, lag: int) -> float:
        if self._is_importing:
            return self._changed_at + _PAUSE_IN_IMPORT_S
        return self._surroundings.traffic.changed_at + _PAUSE_S if lag < _MOST_LAG else 0

    async def _index(self, stored: Stored) -> None:
        async def start_slice() -> asyncio.Future[None]:
            return stored.start_read(lambda archive, session: archive.catch_up(session, _SLICE))

        await asyncio.sleep(_PAUSE_S)
        while lag := stored.archive.lag(stored.session):
            if (wait := self._next_pause(lag) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
                continue
            async with self._surroundings.indexing:
                if self._next_pause(lag) > time.monotonic():
                    continue
                before = stored.session
                await (await self._actor.ask(start_slice))  # Through the actor, so never during a redaction.
            if stored.session is before and stored.archive.lag(before) == lag:
                return  # It makes no progress, so it waits for the next change.


def _begin_segment(stored: Stored, ids: IdRanges, options: Options) -> None:
    if options.compaction_mode == "segments":
        stored.start_read(lambda archive, session: archive.work_ahead(session, ids, options.compaction_detail))
