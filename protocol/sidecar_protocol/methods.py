"""Every method, with the types of its params and result."""

from typing import NamedTuple

from sidecar_protocol import context, inspection, overview, reading, sessions, spending
from sidecar_protocol.common import Empty, RevisionResult, SessionParams, Wire
from sidecar_protocol.compactions import Compaction
from sidecar_protocol.notifications import ChangedNotice, ListedNotice, UsageNotice


class Signature(NamedTuple):
    params: type[Wire]
    result: type[Wire]


REQUESTS: dict[str, Signature] = {
    "session/open": Signature(sessions.OpenParams, sessions.OpenResult),
    "session/append": Signature(sessions.AppendParams, sessions.AppendResult),
    "session/pin": Signature(sessions.PinParams, RevisionResult),
    "session/unpin": Signature(sessions.PinParams, RevisionResult),
    "session/drop": Signature(sessions.DropParams, RevisionResult),
    "session/redact": Signature(sessions.RedactParams, sessions.RedactResult),
    "session/rewind": Signature(sessions.RewindParams, RevisionResult),
    "session/fork": Signature(sessions.ForkParams, sessions.ForkResult),
    "session/list": Signature(sessions.ListParams, sessions.ListResult),
    "session/status": Signature(SessionParams, sessions.StatusResult),
    "session/search": Signature(reading.SessionSearchParams, reading.SessionSearchResult),
    "session/watch": Signature(SessionParams, RevisionResult),
    "session/watchList": Signature(Empty, Empty),
    "session/rename": Signature(sessions.RenameParams, RevisionResult),
    "session/explain": Signature(inspection.ExplainParams, inspection.ExplainResult),
    "session/timeline": Signature(inspection.TimelineParams, inspection.TimelineResult),
    "session/close": Signature(SessionParams, Empty),
    "session/delete": Signature(SessionParams, Empty),
    "turn/begin": Signature(sessions.TurnParams, RevisionResult),
    "turn/end": Signature(sessions.TurnParams, RevisionResult),
    "context/prepare": Signature(context.PrepareParams, context.PrepareResult),
    "context/preview": Signature(SessionParams, context.PrepareResult),
    "context/match": Signature(context.ArrayParams, context.MatchResult),
    "context/quote": Signature(context.ArrayParams, context.PrepareResult),
    "context/scrub": Signature(context.ArrayParams, context.ScrubResult),
    "context/report": Signature(context.ReportParams, context.ReportResult),
    "context/reset": Signature(SessionParams, RevisionResult),
    "context/compact": Signature(context.CompactParams, Compaction),
    "context/overview": Signature(SessionParams, overview.OverviewResult),
    "compaction/list": Signature(SessionParams, overview.CompactionListResult),
    "compaction/handover": Signature(overview.HandoverParams, overview.HandoverResult),
    "session/cost": Signature(spending.CostParams, spending.CostResult),
    "transcript/read": Signature(reading.ReadParams, reading.ReadResult),
    "transcript/search": Signature(reading.SearchParams, reading.SearchResult),
    "segment/list": Signature(SessionParams, reading.SegmentListResult),
    "segment/read": Signature(reading.SegmentReadParams, reading.SegmentReadResult),
    "recall/tools": Signature(SessionParams, reading.RecallToolsResult),
    "recall/call": Signature(reading.RecallCallParams, reading.RecallCallResult),
}

HOST_REQUESTS: dict[str, Signature] = {
    "model/complete": Signature(context.CompleteParams, context.CompleteResult),
}

NOTIFICATIONS: dict[str, type[Wire]] = {
    "session/usage": UsageNotice,
    "session/compaction": Compaction,
    "session/changed": ChangedNotice,
    "session/listed": ListedNotice,
}

COMMANDS: dict[str, str] = {
    "sidecar." + method.replace("/", "."): method
    for method in (
        "transcript/read",
        "transcript/search",
        "segment/list",
        "segment/read",
        "recall/tools",
        "recall/call",
        "context/compact",
    )
}
"""`workspace/executeCommand` names, and the request that each runs with `arguments[0]` as its params."""
