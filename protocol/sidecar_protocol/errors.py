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


CODES: dict[Reason, int] = {
    "invalidParams": -32602,
    "internalError": -32603,
    "cancelled": -32800,
    "unknownSession": 1001,
    "revisionConflict": 1002,
    "turnHeld": 1003,
    "sessionBusy": 1004,
    "budgetTooSmall": 1005,
    "needsUserDecision": 1006,
    "compactionFailed": 1007,
    "limitExceeded": 1008,
    "storageFailed": 1009,
}
"""The error's `code`. A fault outside `params` is `invalidParams` too, but has the code that JSON-RPC or LSP gives it:
-32700 (not JSON), -32600 (not a request), -32601 (no such method) or -32002 (before `initialize`)."""
