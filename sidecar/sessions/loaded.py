"""A session in memory: its state, its open files, and the reads that are using them."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, TypeVarTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.engine import pins_and_drops, restoring
from sidecar.engine.arrays.edits import Past, Transcript
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.items import Entry
from sidecar.history.state import Session
from sidecar.recall.archive import Archive
from sidecar.sessions.runtime import Runtime, uninterrupted
from sidecar.storage.secrets import SecretFilter
from sidecar.storage.store import Store
from sidecar_protocol.common import MessageInfo, Wire

T = TypeVar("T")
Params = TypeVar("Params", bound=Wire)
Arguments = TypeVarTuple("Arguments")

_HOSTS_TEXT = (
    *("messages", "system", "tools", "settings", "info"),
    *("reminder", "text", "title", "workspace", "instructions"),
)
_MOST_READS = 4  # At one time. The threads are shared, and a flood of searches must leave some for other sessions.


class SegmentFailed(Exception):
    """A compaction's segment could not be written, and nothing was stored."""


class LoadedSession:
    """All but the methods for reads block, and belong in a worker thread. The constructor does too.

    `has_failed` is whether the last change could not be stored.
    """

    def __init__(self, runtime: Runtime, store: Store, session: Session) -> None:
        self._runtime, self.store, self.session = runtime, store, session
        self.past = past_of(store)
        self.has_failed = False
        self._reads: set[asyncio.Future[Any]] = set()
        self._reading = asyncio.Semaphore(_MOST_READS)
        self._open_archive(session)

    def save(self, draft: Draft) -> None:
        """Stores a change. Its segments come first, so that no stored request points at a missing one."""
        if segments := [event for event in draft.events if isinstance(event, ev.Compacted) and event.segment]:
            fresh = [event for event in draft.events if isinstance(event, ev.Appended)]
            try:
                for event in segments:
                    self.archive.write_segment(self.session, event, draft.now, fresh)
            except Refusal as refusal:
                raise SegmentFailed(str(refusal)) from None
        self.has_failed = True
        self.store.commit(draft.change(), draft.session)
        self.has_failed = False
        old, new = draft.base.history, draft.history
        if old.dropped != new.dropped or any(isinstance(event, ev.Rewound | ev.Undone) for event in draft.events):
            self._refresh_segments(draft.session)

    def redact(self, text: str) -> tuple[Session, int]:
        """Rewrites the log, and returns the new state and the count. Even a failure may have taken derived files."""
        self.archive.close()
        session = self.session
        try:
            session, count = self.store.redact(session, text, time.time())
        finally:
            self._open_archive(session)
        return session, count

    def without_secrets(self, params: Params) -> Params:
        """The params of a call, less every text that has been redacted from this session."""
        changes: dict[str, object] = {}
        for name in _HOSTS_TEXT:
            match getattr(params, name, None):
                case list(infos) if name == "info":
                    changes[name] = [info and self._info_without_secrets(info) for info in infos]
                case list(messages):
                    changes[name] = list(map(self._secrets.message, messages))
                case Raw() as raw:
                    changes[name] = self._secrets.message(raw)
                case str(text):
                    changes[name] = self._secrets.text(text)
        return replace(params, **changes)

    def _info_without_secrets(self, info: MessageInfo) -> MessageInfo:
        meta = msgspec.json.decode(self._secrets.free(msgspec.json.encode(info.meta)))
        return replace(info, meta=meta, synthetic=info.synthetic and self._secrets.text(info.synthetic))

    def originals(self, item_ids: Sequence[int]) -> list[Entry]:
        pins_and_drops.require_items(self.session, item_ids)
        parse = parser(self.session.dialect)
        return [entry_of(original.event, parse) for original in self.store.originals(ranges.of(item_ids))]

    def close(self) -> None:
        self.archive.finish(self.session)
        self.archive.close()
        self.store.close(self.session)

    @property
    def is_being_read(self) -> bool:
        return bool(self._reads)

    def start_read(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
        """Starts `work` in a thread, beside the actor. It goes on to its end if its caller is cancelled."""

        async def read() -> T:
            async with self._reading:
                return await self._runtime.in_thread(work, *arguments)

        task = asyncio.create_task(read())
        self._reads.add(task)
        task.add_done_callback(self._reads.discard)
        return asyncio.shield(task)

    async def reads_ended(self) -> None:
        """Waits for the clients' reads before the archive is closed. Indexing is cut short, since nobody needs it."""
        self.archive.stop_catching_up()
        if self._reads:
            await uninterrupted(asyncio.gather(*self._reads, return_exceptions=True))

    def _open_archive(self, session: Session) -> None:
        self.archive, self.transcript = Archive(self.store), Transcript()
        self._secrets = SecretFilter(session.secrets)
        self._refresh_segments(session)

    def _refresh_segments(self, session: Session) -> None:
        if session.next_segment > 1:
            self.archive.refresh(session)


def past_of(store: Store) -> Past:
    """Lets the engine read originals from the log, and go back to just before an item."""

    def rewind(draft: Draft, item_id: int) -> None:
        point = store.locate(draft.base, before_item=item_id)
        restoring.rewind(draft, point, store.state_at(point.revision, point.before_item))

    return Past(lambda ids: (original.event for original in store.originals(ids)), rewind)
