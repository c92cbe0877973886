"""What a program holds of the host behind a wrapped client or an adapter."""

import weakref
from copy import deepcopy
from functools import partial
from typing import Any

from sidecar_client._callers import AsyncCaller
from sidecar_client._connection import spawn
from sidecar_client._conversations import session_id_of
from sidecar_client._host import Host
from sidecar_client._sync import Client, Session
from sidecar_protocol import DialectName
from sidecar_protocol.recall_tools import TOOLS

RECALL_NAMES = frozenset(tool.name for tool in TOOLS)


class Sidecar:
    """The sessions and the recall tools behind a wrapped client. `sidecar_of` returns it.

    Its connection ends with `close`, or once nothing refers to it.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        weakref.finalize(self, spawn, host.close).atexit = False

    @property
    def client(self) -> Client:
        """The connection to the daemon, for events and other sessions. It blocks, also behind an async SDK."""
        return self._host.client

    @property
    def session(self) -> Session:
        """The session of the latest model call, or before any, the one that was named."""
        if latest := next(iter(self._host.conversations), None):
            return latest.session
        if self._host.session:
            return self.client.session(session_id_of(self._host.session))
        raise LookupError("There is no session before the first model call.")

    def recall_tools(self, dialect: DialectName) -> list[Any]:
        """Tool definitions, to declare from the first request on."""
        return [_definition(dialect, *deepcopy(tool)) for tool in TOOLS]

    def recall(self, call_id: str, name: str, arguments: object = None) -> str | None:
        """The result of the model's tool call, or None if `name` is not a recall tool."""
        return self._host.recall(call_id, name, arguments) if name in RECALL_NAMES else None

    async def arecall(self, call_id: str, name: str, arguments: object = None) -> str | None:
        """`recall`, without blocking the event loop."""
        return await AsyncCaller().run(partial(self.recall, call_id, name, arguments))

    def close(self) -> None:
        self._host.close()


def sidecar_of(wrapped: object) -> Sidecar:
    """The `Sidecar` of what `wrap` returned, or of a copy that `with_options` made of that."""
    for holder in (wrapped, getattr(wrapped, "_client", None)):
        if isinstance(sidecar := getattr(holder, "sidecar", None), Sidecar):
            return sidecar
    raise TypeError(f"This {type(wrapped).__name__} is not wrapped. Give what `wrap` returned.")


def _definition(dialect: DialectName, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
    named = {"name": name, "description": description}
    match dialect:
        case "anthropic":
            return named | {"input_schema": schema}
        case "openai-chat":
            return {"type": "function", "function": named | {"parameters": schema}}
        case "openai-responses":
            return {"type": "function", **named, "parameters": schema, "strict": False}
    raise ValueError(f"The dialects are openai-chat, openai-responses and anthropic, not {dialect!r}.")
