"""The method of `SessionService` that answers each request. `sidecar_protocol.methods` has their types."""

from collections.abc import Awaitable, Callable
from typing import Any

from sidecar.sessions.clients import Client
from sidecar.sessions.service import SessionService
from sidecar_protocol.common import Wire

METHODS: dict[str, Callable[[SessionService, Client, Any], Awaitable[Wire]]] = {
    "session/open": SessionService.open,
    "session/list": SessionService.list_sessions,
    "session/search": SessionService.search_sessions,
    "session/watch": SessionService.watch,
    "session/watchList": SessionService.watch_list,
    "session/rename": SessionService.rename,
    "session/close": SessionService.close,
    "session/delete": SessionService.delete,
    "session/append": SessionService.append,
    "session/pin": SessionService.pin,
    "session/unpin": SessionService.unpin,
    "session/drop": SessionService.drop,
    "session/rewind": SessionService.rewind,
    "session/fork": SessionService.fork,
    "session/redact": SessionService.redact,
    "session/status": SessionService.status,
    "session/explain": SessionService.explain,
    "session/timeline": SessionService.timeline,
    "turn/begin": SessionService.begin_turn,
    "turn/end": SessionService.end_turn,
    "context/prepare": SessionService.prepare,
    "context/report": SessionService.report,
    "context/reset": SessionService.reset,
    "context/compact": SessionService.compact,
    "context/preview": SessionService.preview,
    "context/match": SessionService.match,
    "context/quote": SessionService.quote,
    "context/scrub": SessionService.scrub,
    "context/overview": SessionService.overview,
    "compaction/list": SessionService.list_compactions,
    "compaction/handover": SessionService.handover,
    "session/cost": SessionService.cost,
    "transcript/read": SessionService.read_transcript,
    "transcript/search": SessionService.search,
    "segment/list": SessionService.list_segments,
    "segment/read": SessionService.read_segment,
    "recall/tools": SessionService.recall_tools,
    "recall/call": SessionService.recall_call,
}
