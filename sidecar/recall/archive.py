"""Reads, searches and documents one session's past: the one entry to its transcript, index and segments."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from sidecar.dialects.registry import dialect_named
from sidecar.history.events import Appended, Compacted
from sidecar.history.state import Session
from sidecar.recall import tool_calls, transcript
from sidecar.recall.documents import Address, item_document, items_document, page_before
from sidecar.recall.index import DatabaseIndexer, FlatIndexer, Indexer
from sidecar.recall.ranking import RankedSearch
from sidecar.recall.search import DEFAULT_HITS, MAX_HITS, Search, parse_query
from sidecar.recall.segment_format import render_index
from sidecar.recall.segments import Segments
from sidecar.storage.files import refusing
from sidecar.storage.store import Store
from sidecar_protocol.reading import (
    ReadParams,
    ReadResult,
    RecallCallParams,
    RecallCallResult,
    RecallToolsResult,
    SearchParams,
    SearchResult,
    SegmentListResult,
    SegmentReadParams,
    SegmentReadResult,
)
from sidecar_protocol.recall_tools import TOOLS

SEGMENT_PAGE_CHARS = 128_000
LARGE_LOG = 8 << 20
"""Up to this size a search scans the flat index, in some tens of milliseconds. SQLite takes four times the disk."""
# A page of recall takes a tenth of the budget at most, even in a script that needs a token per character.
_RECALL_SHARE, _LEAST_RECALL_CHARS, _MOST_RECALL_CHARS = 0.1, 1000, 24_000
_PAGES: dict[str, Callable[..., str]] = {
    "items": items_document,
    "item": item_document,
    "before": page_before,
    "latest": page_before,
}
_log = logging.getLogger(__name__)


class Archive:
    """One session's past. Methods block, may run in several threads at once, and raise only `Refusal`.

    Each takes a committed `Session`, which names the branch to answer for.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._flat, self._database = FlatIndexer(store), DatabaseIndexer(store)
        self._segments = Segments(store)

    @property
    def _index(self) -> Indexer:
        return self._database if self._store.size > LARGE_LOG else self._flat

    @refusing("read the transcript")
    def read(self, session: Session, params: ReadParams) -> ReadResult:
        return transcript.read_page(self._store, session, params)

    @refusing("search the transcript")
    def search(self, session: Session, params: SearchParams) -> SearchResult:
        query, limit = parse_query(params.query), min(params.limit or DEFAULT_HITS, MAX_HITS)
        if not query.words:
            return SearchResult([])
        kind = RankedSearch if params.ranked else Search
        scope = session.history.branch
        return SearchResult(self._index.use(session, lambda db: kind(db, query, scope, with_echoes=True).hits(limit)))

    def lag(self, session: Session) -> int:
        """The number of items that `catch_up` would index. Does no I/O and takes no lock."""
        return self._index.lag(session)

    def catch_up(self, session: Session, limit: int | None = None) -> None:
        """Indexes at most `limit` items. Never raises."""
        self._index.catch_up(session, limit)

    def stop_catching_up(self) -> None:
        """Interrupts a `catch_up` with a limit, before the archive is closed. Does not block."""
        self._flat.give_way()
        self._database.give_way()

    @refusing("index the session")
    def update_flat_index(self, session: Session) -> None:
        """Makes the session ready for a search across sessions."""
        self._flat.update(session)

    def finish(self, session: Session) -> None:
        """Does the same before the session is closed, if that is quick. Never raises."""
        if self._index is self._flat:
            self._flat.finish(session)

    @refusing("write the segment")
    def write_segment(self, session: Session, event: Compacted, time: float, fresh: Sequence[Appended] = ()) -> None:
        """Writes a segment before its commit, so no request points at a missing file. That commit appends `fresh`."""
        self._segments.write(session, event, time, fresh)

    def refresh(self, session: Session) -> None:
        """Makes the segment files and their index match the branch. Never raises."""
        try:
            if not self._segments.look_untouched(session):
                self._segments.refresh(session)
        except Exception as error:
            _log.warning("The segments of %s were not refreshed: %s", session.id, type(error).__name__)

    @refusing("list the segments")
    def segments(self, session: Session) -> SegmentListResult:
        return SegmentListResult([each.row for each in self._segments.refresh(session)])

    @refusing("read the segment")
    def read_segment(self, session: Session, params: SegmentReadParams) -> SegmentReadResult:
        start = 0 if params.cursor is None else transcript.position(params.cursor)
        text, end = self._segments.text(session, params.number), start + SEGMENT_PAGE_CHARS
        return SegmentReadResult(text[start:end], str(end) if end < len(text) else None)

    def tools(self, session: Session) -> RecallToolsResult:
        dialect = dialect_named(session.dialect)
        return RecallToolsResult([dialect.tool_definition(*tool) for tool in TOOLS])

    @refusing("run the recall tool")
    def call(self, session: Session, params: RecallCallParams, max_chars: int | None = None) -> RecallCallResult:
        visible = transcript.visible_to_agent(session)

        def search(text: str, limit: int, width: int) -> list[str]:
            query = parse_query(text)
            return self._index.use(
                session, lambda db: RankedSearch(db, query, visible, with_echoes=False).quotes(limit, width)
            )

        sources = tool_calls.Sources(
            visible=visible,
            entries=partial(transcript.entries, self._store, session),
            search=search,
            segments=session.history.segments,
            segment=lambda number: self.document(
                session, Address(session.id, "segment", (number,)) if number else Address(session.id, "index")
            ),
        )
        share = min(max(int(session.budget * _RECALL_SHARE), _LEAST_RECALL_CHARS), _MOST_RECALL_CHARS)
        return tool_calls.run(sources, params, max_chars or share)

    @refusing("read the document")
    def document(self, session: Session, address: Address) -> str:
        if render := _PAGES.get(address.kind):
            return render(self._store, session, *address.numbers)
        if address.kind == "segment":
            return self._segments.text(session, *address.numbers)
        return render_index(each.line for each in self._segments.refresh(session))

    def close(self) -> None:
        """Stops all writing to the session's folder."""
        self._flat.close()
        self._database.close()
        self._segments.close()
