"""A loaded session: its state, its files, and the reads that are using them."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from sidecar.daemon.surroundings import Surroundings
from sidecar.draft import Draft
from sidecar.history.events import Appended, Compacted
from sidecar.history.state import Session
from sidecar.recall.archive import Archive
from sidecar.storage.store import Store

T = TypeVar("T")


class Stored:
    """Methods without `async` block, and belong in a worker thread."""

    def __init__(self, surroundings: Surroundings, store: Store, session: Session) -> None:
        self._surroundings = surroundings
        self.store, self.archive, self.session = store, Archive(store), session
        self._reads: set[asyncio.Future[Any]] = set()

    @property
    def is_being_read(self) -> bool:
        return bool(self._reads)

    def save(self, draft: Draft) -> None:
        """Segments come first, so that no stored request points at a missing one."""
        if segments := [event for event in draft.events if isinstance(event, Compacted) and event.segment]:
            fresh = [event for event in draft.events if isinstance(event, Appended)]
            for event in segments:
                self.archive.write_segment(self.session, event, draft.now, fresh)
        self.store.commit(draft.change(), draft.session)

    def start_read(self, work: Callable[[Archive, Session], T]) -> asyncio.Future[T]:
        """Runs beside the actor, on the state as it is now. It goes on to its end if its caller is cancelled."""
        archive, session = self.archive, self.session
        read = self._surroundings.in_thread(lambda: work(archive, session))
        self._reads.add(read)
        read.add_done_callback(self._reads.discard)
        return asyncio.shield(read)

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
