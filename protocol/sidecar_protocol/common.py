"""Values that several methods share."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

SESSION_ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$(?!\n)"

SessionId = Annotated[str, Meta(pattern=SESSION_ID_PATTERN)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]
Natural = Annotated[int, Meta(ge=0, le=2**53)]
DialectName = Literal["openai-chat", "anthropic", "openai-responses", "gemini"]
IdRanges = tuple[tuple[int, int], ...]
"""Item ids as ascending, inclusive `[first, last]` pairs."""


class Wire(Struct, rename="camel", omit_defaults=True, kw_only=True, frozen=True):
    """Field names are camelCase, and a field at its default is left out."""


class Empty(Wire, frozen=True):
    """No fields."""


class SessionParams(Wire, frozen=True):
    """Names a session."""

    session_id: SessionId


class RevisionResult(Wire, frozen=True):
    """The session's revision after a change."""

    revision: int


class Model(Wire, frozen=True):
    """The budget of a request is `contextWindow - maxOutputTokens`."""

    name: str
    context_window: Positive
    max_output_tokens: Natural


class Usage(Wire, frozen=True):
    """Tokens in the request, and the budget. `estimated` is true while no vocabulary is loaded."""

    used: int
    size: int
    estimated: bool


class Reported(Wire, frozen=True):
    """The provider's count for one call. `input` includes the tokens read from the cache and those written to it.

    `cacheWriteHour` is the part of `cacheWrite` that went to Anthropic's one-hour cache, which costs more.
    """

    input: Natural
    cached: Natural = 0
    cache_write: Natural = 0
    output: Natural = 0
    model: Annotated[str, Meta(max_length=4096)] | None = None
    cache_write_hour: Natural = 0


class Restart(Wire, frozen=True):
    """The agent compacted by itself just before this message. `kept` counts back: 1 is the message before."""

    kept: IdRanges = ()
    tokens: Natural | None = None
    manual: bool = False


class MessageInfo(Wire, frozen=True):
    """What the host knows about a message that the message does not say. `meta` is only stored."""

    synthetic: str | None = None
    steer: bool = False
    meta: Any = None
    time: Annotated[float, Meta(ge=0, le=1e11)] | None = None
    usage: Reported | None = None
    restart: Restart | None = None
