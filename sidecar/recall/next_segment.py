"""The contents of the coming segment, begun before its compaction so that no step waits for them."""

from collections.abc import Iterator, Sequence
from heapq import merge
from threading import Lock

from sidecar.dialects.registry import parser
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.events import Appended
from sidecar.history.items import Entry
from sidecar.history.state import Session
from sidecar.recall import transcript
from sidecar.recall.segment_format import Contents
from sidecar.storage.store import Store
from sidecar_protocol.common import IdRanges
from sidecar_protocol.options import CompactionDetail


class NextSegment:
    """What was begun is used if the segment starts with the same items. An id's original never changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = Lock()
        self._begun: tuple[IdRanges, Contents] | None = None
        self._finished_at = -1

    def begin(self, session: Session, ids: IdRanges, detail: CompactionDetail) -> None:
        with self._lock:
            if ids and session.revision > self._finished_at:
                self._begun = ids, self._contents(session, ids, detail, ())

    def finish(self, session: Session, ids: IdRanges, detail: CompactionDetail, fresh: Sequence[Appended]) -> Contents:
        """`fresh` is not in the log yet."""
        with self._lock:
            self._finished_at = session.revision
            return self._contents(session, ids, detail, fresh)

    def _contents(
        self, session: Session, ids: IdRanges, detail: CompactionDetail, fresh: Sequence[Appended]
    ) -> Contents:
        # Taken first, so that a read that fails leaves nothing half added.
        (done, contents), self._begun = self._begun or ((), None), None
        if contents is None or contents.detail != detail or ranges.clipped(ids, 0, done[-1][1]) != done:
            done, contents = (), Contents(detail)
        return contents.add(self._originals(session, ranges.without(ids, done), fresh))

    def _originals(self, session: Session, ids: IdRanges, fresh: Sequence[Appended]) -> Iterator[Entry]:
        wanted = set(ranges.ids(ids))
        at_hand = {e.id: e for e in session.history.messages if e.id in wanted and e.form == "original"}
        parse = parser(session.dialect)
        at_hand |= {e.id: entry_of(e, parse) for e in fresh if e.id in wanted and e.id not in at_hand}
        missing = ranges.of(wanted.difference(at_hand))
        stored = transcript.entries(self._store, session, missing) if missing else ()
        return merge((at_hand[item_id] for item_id in sorted(at_hand)), stored, key=lambda entry: entry.id)
