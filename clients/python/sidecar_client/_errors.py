"""What the client raises, and the logger for what it cannot raise."""

import logging
from typing import ClassVar

from sidecar_protocol.errors import ErrorData, Reason

log = logging.getLogger("sidecar_client")


class SidecarError(Exception):
    """The base of them all."""


class ProgramNotFound(SidecarError):
    """The `sidecar` program could not be started."""


class ConnectionLost(SidecarError):
    """The connection has ended. What the daemon acknowledged is saved; a call under way may or may not have landed."""


class TimedOut(SidecarError, TimeoutError):
    """No reply came in time. The request was cancelled, but may have landed."""


class ProtocolError(SidecarError):
    """A reply does not have the type that the protocol gives it."""


class Refused(SidecarError):
    """An error reply. A reason that is newer than this client raises this class itself."""

    _by_reason: ClassVar[dict[str, "type[Refused]"]] = {}

    def __init__(self, message: str, code: int, data: ErrorData) -> None:
        super().__init__(message, code, data)
        self.message = message
        self.code = code
        self.data = data
        self.reason = data.reason

    def __init_subclass__(cls, reason: Reason | None = None) -> None:
        if reason:
            cls._by_reason[reason] = cls

    def __str__(self) -> str:
        return self.message


class UnknownSession(Refused, reason="unknownSession"):
    """There is no such session."""


class InvalidParams(Refused, reason="invalidParams"):
    """`data.field` or `data.index` may say where the fault is."""


class RevisionConflict(Refused, reason="revisionConflict"):
    """The transcript has changed. `data.revision` is the current revision."""


class TurnHeld(Refused, reason="turnHeld"):
    """Another connection holds the turn's lease."""


class SessionBusy(Refused, reason="sessionBusy"):
    """Another daemon has the session open."""


class BudgetTooSmall(Refused, reason="budgetTooSmall"):
    """What must stay word for word takes `data.needed` tokens, and there is room for `data.size`."""


class NeedsUserDecision(Refused, reason="needsUserDecision"):
    """A summary failed. Show `data.choices`, and pass the chosen one's `on_failure` to `compact`."""


class CompactionFailed(Refused, reason="compactionFailed"):
    """A summary failed, and the history is as it was."""


class LimitExceeded(Refused, reason="limitExceeded"):
    """The request is past one of the protocol's limits."""


class StorageFailed(Refused, reason="storageFailed"):
    """The session's files could not be read or written."""


class Cancelled(Refused, reason="cancelled"):
    """The daemon cancelled the request."""


class InternalError(Refused, reason="internalError"):
    """A bug in the daemon. Its log says where."""


def refusal(message: str, code: int, data: ErrorData) -> Refused:
    return Refused._by_reason.get(data.reason, Refused)(message, code, data)
