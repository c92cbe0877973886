"""The originals of the current branch: as pages for the host, and as entries for everything else here."""

from collections.abc import Iterator

from sidecar.dialects.registry import parser
from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.items import Entry
from sidecar.history.state import Session
from sidecar.storage.originals import Original
from sidecar.storage.store import Store
from sidecar_protocol.common import IdRanges, MessageInfo
from sidecar_protocol.reading import ItemInfo, ReadParams, ReadResult

PAGE_MESSAGES = 1000
PAGE_BYTES = 4_000_000


def read_page(store: Store, session: Session, params: ReadParams) -> ReadResult:
    """Reads one page. The cursor is the id that the next starts with, so it outlives appends, rewinds and restarts."""
    low, high = params.from_item or 0, session.next_item if params.to_item is None else params.to_item
    if params.cursor is not None:
        start = position(params.cursor)
        low, high = (low, min(high, start)) if params.newest_first else (max(low, start), high)
    page, size = ReadResult([], [], []), 0
    for original in store.originals(
        ranges.clipped(session.history.branch, low, high), newest_first=params.newest_first
    ):
        event = original.event
        size += len(event.message)
        if page.messages and (size > PAGE_BYTES or len(page.messages) == (params.limit or PAGE_MESSAGES)):
            return ReadResult(page.messages, page.item_ids, page.info, next_cursor=str(event.id))
        page.messages.append(event.message)
        page.item_ids.append(event.id)
        page.info.append(_info(original, session.history.dropped))
    return page


def position(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 16):
        raise Refusal("invalidParams", "The cursor is not one that an earlier page returned.", field="cursor")
    return int(cursor)


def entries(store: Store, session: Session, ids: IdRanges) -> Iterator[Entry]:
    parse = parser(session.dialect)
    return (entry_of(original.event, parse) for original in store.originals(ids))


def visible_to_agent(session: Session) -> IdRanges:
    return ranges.without(session.history.branch, session.history.dropped)


def _info(original: Original, dropped: IdRanges) -> ItemInfo:
    event = original.event
    given = event.info or MessageInfo()
    return ItemInfo(
        turn=event.turn,
        time=original.time,
        synthetic=event.synthetic if given.synthetic is None else given.synthetic,
        steer=given.steer or event.steer,
        meta=given.meta,
        starts_turn=event.starts_turn,
        dropped=ranges.holds(dropped, event.id),
        usage=given.usage,
        restart=given.restart,
    )
