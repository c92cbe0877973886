"""`session/*` and `turn/*`."""

from typing import Annotated, Any

from msgspec import Meta, Raw

from sidecar_protocol.common import (
    DialectName,
    MessageInfo,
    Model,
    Natural,
    Positive,
    Reported,
    SessionId,
    Usage,
    Wire,
)
from sidecar_protocol.compactions import Compaction, Summary

Text = Annotated[str, Meta(min_length=1)]
Label = Annotated[str, Meta(max_length=4096)]


class OpenParams(Wire, frozen=True):
    """Creating needs `dialect` and `model`. What is omitted keeps its stored value."""

    session_id: SessionId | None = None
    dialect: DialectName | None = None
    model: Model | None = None
    options: dict[str, Any] | None = None
    title: Label | None = None
    workspace: Label | None = None
    parent_id: SessionId | None = None
    agent: Label | None = None


class RenameParams(Wire, frozen=True):
    """A blank `title` removes it."""

    session_id: SessionId
    title: Label


class OpenResult(Wire, frozen=True):
    """`warnings` tells of damage that was set aside when the session was read."""

    session_id: str
    revision: int
    created: bool
    dialect: DialectName
    model: Model
    warnings: tuple[str, ...] = ()


class AppendParams(Wire, frozen=True):
    """`info` has one element per message."""

    session_id: SessionId
    messages: list[Raw]
    info: list[MessageInfo | None] | None = None
    expected_revision: Natural | None = None
    idempotency_key: Annotated[str, Meta(min_length=1, max_length=256)] | None = None


class AppendResult(Wire, frozen=True):
    """One id per message."""

    revision: int
    item_ids: tuple[int, ...]


class PinParams(Wire, frozen=True):
    """Exactly one of `text` and `itemId`."""

    session_id: SessionId
    text: Text | None = None
    item_id: Positive | None = None


class DropParams(Wire, frozen=True):
    """Items that the model must no longer see."""

    session_id: SessionId
    item_ids: tuple[Positive, ...]


class RedactParams(Wire, frozen=True):
    """`text` becomes `[redacted]` in every file of the session."""

    session_id: SessionId
    text: Text


class RedactResult(Wire, frozen=True):
    """`count` is of occurrences in the messages; `forks` are sessions that may hold the text too."""

    revision: int
    count: int
    forks: tuple[str, ...]


class RewindParams(Wire, frozen=True):
    """Exactly one of `toTurn`, `beforeItem` and `toRevision`."""

    session_id: SessionId
    to_turn: Positive | None = None
    before_item: Positive | None = None
    to_revision: Positive | None = None
    expected_revision: Natural | None = None


class ForkParams(Wire, frozen=True):
    """At most one of `toTurn` and `beforeItem`; with neither, the fork holds everything."""

    session_id: SessionId
    to_turn: Positive | None = None
    before_item: Positive | None = None
    new_session_id: SessionId | None = None


class ForkResult(Wire, frozen=True):
    """The new session."""

    session_id: str


class ListParams(Wire, frozen=True):
    """Filters; with none, every session is listed."""

    workspace: str | None = None
    parent_id: SessionId | None = None
    cursor: str | None = None


class SessionRow(Wire, frozen=True):
    """Times are seconds since the epoch. `items` and `turns` count the current branch."""

    session_id: str
    dialect: DialectName
    model: Model
    revision: int
    created_at: float
    updated_at: float
    items: int
    turns: int
    compactions: int
    usage: Usage
    title: str | None = None
    workspace: str | None = None
    parent_id: str | None = None
    forked_from: str | None = None
    agent: str | None = None
    first_prompt: str | None = None


class Unreadable(Wire, frozen=True):
    """A stored session that cannot be opened, and why."""

    session_id: str
    problem: str


class ListResult(Wire, frozen=True):
    """Newest first."""

    sessions: tuple[SessionRow, ...]
    next_cursor: str | None = None
    unreadable: tuple[Unreadable, ...] = ()


class Pin(Wire, frozen=True):
    """Text that every request holds word for word."""

    text: str
    tokens: int
    item_id: int | None = None


class Learned(Wire, frozen=True):
    """Something that the daemon inferred from the provider's answers. It is lifted after `itemsLeft` more items."""

    name: str
    value: Any
    cause: str
    items_left: int | None = None


class StatusResult(SessionRow, frozen=True, kw_only=True):
    """`byKind` and `byTool` say what fills the window, in tokens. `compacting` is the work under way."""

    by_kind: dict[str, int]
    by_tool: dict[str, int]
    summaries: tuple[Summary, ...]
    pins: tuple[Pin, ...]
    options: dict[str, Any]
    turn_held: bool
    compacting: Compaction | None = None
    learned: tuple[Learned, ...] = ()
    transcript_tokens: int = 0
    agent_compactions: int = 0
    reported: Reported | None = None


class TurnParams(Wire, frozen=True):
    """`force` takes or ends the lease of another connection. `extractive` starts no model's summary while it lasts."""

    session_id: SessionId
    force: bool = False
    extractive: bool = False
