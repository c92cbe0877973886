"""A client for the context-sidecar daemon. It holds no history logic, and imports nothing from `sidecar`.

llm = wrap(openai.OpenAI())  # Used as before. Or, with more control:

with Client() as client:
    session = client.open(dialect="openai-chat", model=Model("gpt-4.1", 128_000, 8_000))
    reply = session.send(openai.chat.completions.create, messages, tools=tools)
"""

from typing import TYPE_CHECKING

from sidecar_client._base import Progress
from sidecar_client._errors import (
    BudgetTooSmall,
    Cancelled,
    CompactionFailed,
    ConnectionLost,
    InternalError,
    InvalidParams,
    LimitExceeded,
    NeedsUserDecision,
    ProgramNotFound,
    ProtocolError,
    Refused,
    RevisionConflict,
    SessionBusy,
    SidecarError,
    StorageFailed,
    TimedOut,
    TurnHeld,
    UnknownSession,
)
from sidecar_client._sdk import async_completer, completer
from sidecar_client._session import TranscriptEntry
from sidecar_client._sidecar import Sidecar, sidecar_of
from sidecar_client._sync import Client, Session
from sidecar_client._wrap import wrap
from sidecar_protocol import Model

if TYPE_CHECKING:
    from sidecar_client._async import AsyncClient, AsyncSession
else:

    def __getattr__(name):
        """Importing anyio takes longer than all the rest, so it waits until it is needed."""
        if name not in ("AsyncClient", "AsyncSession"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sidecar_client import _async

        return getattr(_async, name)


__all__ = [
    "AsyncClient",
    "AsyncSession",
    "BudgetTooSmall",
    "Cancelled",
    "Client",
    "CompactionFailed",
    "ConnectionLost",
    "InternalError",
    "InvalidParams",
    "LimitExceeded",
    "Model",
    "NeedsUserDecision",
    "ProgramNotFound",
    "Progress",
    "ProtocolError",
    "Refused",
    "RevisionConflict",
    "Session",
    "SessionBusy",
    "Sidecar",
    "SidecarError",
    "StorageFailed",
    "TimedOut",
    "TranscriptEntry",
    "TurnHeld",
    "UnknownSession",
    "async_completer",
    "completer",
    "sidecar_of",
    "wrap",
]
