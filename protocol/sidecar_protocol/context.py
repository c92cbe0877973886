"""`context/*`, and `model/complete`, which the daemon asks of the host."""

from typing import Any, Literal

from msgspec import UNSET, Raw, UnsetType

from sidecar_protocol.common import DialectName, Model, Natural, SessionId, Usage, Wire
from sidecar_protocol.options import OnFailure

Relation = Literal["continues", "branches", "quotes", "restarts", "replaces", "unrelated"]


class PrepareParams(Wire, frozen=True):
    """An omitted `system`, `tools` or `settings` keeps its last value; `null` clears it."""

    session_id: SessionId
    messages: list[Raw] | None = None
    system: Raw | UnsetType = UNSET
    tools: Raw | UnsetType = UNSET
    settings: Raw | UnsetType = UNSET
    reminder: str | None = None
    expect_tokens: Natural = 0
    deadline_ms: Natural | None = None
    expected_revision: Natural | None = None
    idle_ms: Natural | None = None


class Rewrite(Wire, frozen=True):
    """Why this request does not extend the one before, and the first item affected (0: the very start)."""

    reason: str
    from_item: int


class PrepareResult(Wire, frozen=True):
    """The request to send."""

    messages: list[Any]
    usage: Usage
    revision: int
    system: Any = None
    rewrite: Rewrite | None = None


class ArrayParams(Wire, frozen=True):
    """A host's whole array, which is only looked at. An omitted `system` or `tools` means that there is none."""

    session_id: SessionId
    messages: list[Raw]
    system: Raw | UnsetType = UNSET
    tools: Raw | UnsetType = UNSET
    model: Model | None = None


class ScrubResult(Wire, frozen=True):
    """An array without the session's redacted texts. Both fields are left out if it held none."""

    messages: list[Any] | None = None
    system: Any = None


class MatchResult(Wire, frozen=True):
    """How an array stands to a session. `shared` counts the messages that both start with, system messages aside."""

    relation: Relation
    shared: int
    missing: int = 0
    same_system: bool = False
    keeps_newest_reply: bool = False


class ProviderError(Wire, frozen=True):
    """`body` is the response body, as text or JSON."""

    body: Any = None
    status: int | None = None


class ReportParams(Wire, frozen=True):
    """Exactly one of `usage` and `error`. `revision` names the prepare that it answers."""

    session_id: SessionId
    usage: dict[str, Any] | None = None
    error: ProviderError | None = None
    revision: Natural | None = None


class ReportResult(Wire, frozen=True):
    """`retry` is true only if the next request will differ. `cause` is how an error was read."""

    retry: bool
    cause: Literal["overflow", "bytes", "images", "reasoning", "rate_limit", "other"] | None = None
    warning: str | None = None


class CompactParams(Wire, frozen=True):
    """`instructions` go to the summarizer."""

    session_id: SessionId
    instructions: str | None = None
    on_failure: OnFailure | None = None


class CompleteParams(Wire, frozen=True):
    """A request for the host's model, to be sent as it is. `model` is the model's name."""

    session_id: str
    dialect: DialectName
    model: str
    messages: list[Any]
    max_output_tokens: int
    system: Any = None
    tools: Any = None
    settings: Any = None


class CompleteResult(Wire, frozen=True):
    """`other` covers tool calls, refusals and filters. `usage` is the provider's own object."""

    text: str
    stop_reason: Literal["stop", "length", "other"]
    usage: dict[str, Any] | None = None
