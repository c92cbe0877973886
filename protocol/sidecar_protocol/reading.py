"""`transcript/*`, `segment/*` and `recall/*`: reading back what left the window."""

from typing import Any, Literal

from sidecar_protocol.common import IdRanges, Natural, Positive, Reported, Restart, SessionId, Wire
from sidecar_protocol.sessions import Unreadable

ItemKind = Literal["system", "user", "assistant", "tool_result", "backend_tool_call", "reasoning"]


class ReadParams(Wire, frozen=True):
    """`fromItem` and `toItem` are inclusive. A page may hold fewer than `limit` messages."""

    session_id: SessionId
    from_item: Natural | None = None
    to_item: Natural | None = None
    limit: Positive | None = None
    newest_first: bool = False
    cursor: str | None = None


class ItemInfo(Wire, frozen=True):
    """`MessageInfo` as appended, with the real turn that the message belongs to and its time."""

    turn: int
    time: float
    synthetic: str | None = None
    steer: bool = False
    meta: Any = None
    starts_turn: bool = False
    dropped: bool = False
    usage: Reported | None = None
    restart: Restart | None = None


class ReadResult(Wire, frozen=True):
    """Three lists of one length."""

    messages: list[Any]
    item_ids: list[int]
    info: list[ItemInfo]
    next_cursor: str | None = None


class SearchParams(Wire, frozen=True):
    """`query` is plain text, with no operators. With `ranked`, a hit need not hold every word."""

    session_id: SessionId
    query: str
    limit: Positive | None = None
    ranked: bool = False


class Hit(Wire, frozen=True):
    """`kind` is the kind of the item that matched. `match` is the first line of the text that did, as it is written."""

    item_id: int
    excerpt: str
    kind: str
    turn: int
    match: str = ""


class SearchResult(Wire, frozen=True):
    """Best first."""

    hits: list[Hit]


class SessionSearchParams(Wire, frozen=True):
    """Searches the named sessions, or all. Times are seconds since the epoch: from `since`, and before `until`."""

    query: str
    session_ids: tuple[SessionId, ...] | None = None
    workspace: str | None = None
    kinds: tuple[ItemKind, ...] | None = None
    since: float | None = None
    until: float | None = None
    limit: Positive | None = None
    exact: bool = False
    for_agent: bool = False
    subfolders: bool = False


class SessionHit(Hit, frozen=True, kw_only=True):
    """A hit, with its message's time and its session."""

    session_id: str
    time: float
    title: str | None = None
    workspace: str | None = None


class SessionSearchResult(Wire, frozen=True):
    """Best first. `skipped` names the sessions that could not be searched."""

    hits: list[SessionHit]
    skipped: tuple[Unreadable, ...] = ()


class SegmentRow(Wire, frozen=True):
    """One compaction's file."""

    number: int
    uri: str
    path: str
    source_ids: IdRanges
    first_turn: int
    last_turn: int
    bytes: int
    time: float
    keywords: tuple[str, ...]
    topic: str = ""


class SegmentListResult(Wire, frozen=True):
    """The current branch's segments, oldest first."""

    segments: list[SegmentRow]


class SegmentReadParams(Wire, frozen=True):
    """Names a segment, and a page of it."""

    session_id: SessionId
    number: Positive
    cursor: str | None = None


class SegmentReadResult(Wire, frozen=True):
    """Markdown."""

    text: str
    next_cursor: str | None = None


class RecallToolsResult(Wire, frozen=True):
    """Tool definitions in the session's dialect."""

    tools: list[Any]


class RecallCallParams(Wire, frozen=True):
    """`arguments` is an object, or the JSON text that the model wrote."""

    session_id: SessionId
    name: str
    arguments: Any = None


class RecallCallResult(Wire, frozen=True):
    """The tool's result, for the model. With `isError`, `text` tells it how to correct the call."""

    text: str
    is_error: bool = False
