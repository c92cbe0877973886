"""A loaded session: its state, its files, and the reads that are using them."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from sidecar.draft import Draft
from sidecar.errors import Refusal
from sidecar.history.events import Appended, Compacted
from sidecar.history.state import Session
from sidecar.recall.archive import Archive
from sidecar.sessions.surroundings import Surroundings
from sidecar.storage.store import Store

T = TypeVar("T")

_MOST_READS = 4  # At one time. The threads are shared, and a flood of searches must leave some for other sessions.


class SegmentFailed(Exception):
    """A compaction's segment could not be written, and nothing was stored."""


class Stored:
    """`save`, `redact` and `close` block, and belong in a worker thread.

    `has_failed` is whether the last change could not be stored.
    """

    def __init__(self, surroundings: Surroundings, store: Store, session: Session) -> None:
        self._surroundings = surroundings
        self.store, self.archive, self.session = store, Archive(store), session
        self.has_failed = False
        self._reads: set[asyncio.Future[Any]] = set()
        self._reading = asyncio.Semaphore(_MOST_READS)

    @property
    def is_being_read(self) -> bool:
        return bool(self._reads)

    def save(self, draft: Draft) -> None:
        """Segments come first, so that no stored request points at a missing one."""
        if segments := [event for event in draft.events if isinstance(event, Compacted) and event.segment]:
            fresh = [event for event in draft.events if isinstance(event, Appended)]
            try:
                for event in segments:
                    self.archive.write_segment(self.session, event, draft.now, fresh)
            except Refusal as refusal:
                raise SegmentFailed(str(refusal)) from None
        self.has_failed = True
        self.store.commit(draft.change(), draft.session)
        self.has_failed = False

    def start_read(self, work: Callable[[Archive, Session], T]) -> asyncio.Future[T]:
        """Runs beside the actor, on the state as it is now. It goes on to its end if its caller is cancelled."""
        archive, session = self.archive, self.session

        async def in_turn() -> T:
            async with self._reading:
                return await self._surroundings.in_thread(lambda: work(archive, session))

        read = asyncio.create_task(in_turn())
        self._reads.add(read)
        read.add_done_callback(self._reads.discard)
        return asyncio.shield(read)

    async def refresh_segments(self) -> None:
        if self.session.next_segment > 1:
            await self._surroundings.in_thread(lambda: self.archive.refresh(self.session))

    async def reads_ended(self) -> None:
        while self._reads:
            await asyncio.wait(self._reads)

    def redact(self, text: str, now: float) -> tuple[Session, int]:
        self.archive.close()
        try:
            return self.store.redact(self.session, text, now)
        finally:
            self.archive = Archive(self.store)

    def close(self) -> None:
        self.archive.close()
        self.store.close(self.session)
