"""One short handler per method: find the session, ask the core, store the outcome, return a protocol message."""

from collections.abc import Awaitable, Callable
from typing import Any

from sidecar.sessions.client import Client
from sidecar.sessions.handlers import branches, context, inspection, lifetime, reading, writing
from sidecar.sessions.registry import Registry
from sidecar_protocol.common import Wire

HANDLERS: dict[str, Callable[[Registry, Client, Any], Awaitable[Wire]]] = {
    "session/open": lifetime.open_session,
    "session/list": lifetime.list_sessions,
    "session/close": lifetime.close,
    "session/delete": lifetime.delete,
    "session/append": writing.append,
    "session/pin": writing.pin,
    "session/unpin": writing.unpin,
    "session/drop": writing.drop,
    "turn/begin": writing.begin_turn,
    "turn/end": writing.end_turn,
    "session/rewind": branches.rewind,
    "session/fork": branches.fork,
    "session/redact": branches.redact,
    "context/prepare": context.prepare,
    "context/report": context.report,
    "context/compact": context.compact,
    "context/preview": reading.preview,
    "context/match": reading.match,
    "context/quote": reading.quote,
    "session/status": reading.status,
    "session/watch": inspection.watch,
    "session/explain": inspection.explain,
    "session/timeline": inspection.read_timeline,
    "transcript/read": reading.read_transcript,
    "transcript/search": reading.search,
    "segment/list": reading.list_segments,
    "segment/read": reading.read_segment,
    "recall/tools": reading.recall_tools,
    "recall/call": reading.recall_call,
}
