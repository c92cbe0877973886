"""The one exception that becomes an error reply."""

from typing import Any

from sidecar_protocol.errors import ErrorData, Reason


class Refusal(Exception):
    """A call that changed nothing. The message names the cause and, where there is one, the remedy."""

    def __init__(self, reason: Reason, message: str, **details: Any) -> None:
        super().__init__(message)
        self.data = ErrorData(reason=reason, **details)
