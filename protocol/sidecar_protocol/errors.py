"""The `data` of every error reply."""

from typing import Literal

from sidecar_protocol.common import Wire

Reason = Literal[
    "unknownSession",
    "invalidParams",
    "revisionConflict",
    "turnHeld",
    "sessionBusy",
    "budgetTooSmall",
    "needsUserDecision",
    "compactionFailed",
    "limitExceeded",
    "storageFailed",
    "cancelled",
    "internalError",
]


class Choice(Wire, frozen=True):
    """One way on after `needsUserDecision`: call `context/compact` with this `onFailure`."""

    label: str
    on_failure: Literal["degrade", "ask", "fail"]


class ErrorData(Wire, frozen=True):
    """`reason` is for programs; the error's `message` is for people."""

    reason: Reason
    index: int | None = None
    field: str | None = None
    looks_like: str | None = None
    revision: int | None = None
    needed: int | None = None
    size: int | None = None
    choices: tuple[Choice, ...] = ()
