"""`session/explain` and `session/timeline`: what the log knows about how the request came to be."""

from typing import Literal

from sidecar_protocol.common import IdRanges, Positive, SessionId, Wire
from sidecar_protocol.compactions import Summary, Trigger

Place = Literal["request", "shortened", "summary", "dropped", "rewound"]


class Reduction(Wire, frozen=True):
    """One logged reduction. `before` and `after` are the request's tokens; `lastItem` was the newest item then.

    A compaction has a `trigger` and a `summary`.
    """

    revision: int
    time: float
    last_item: int
    strategy: str
    reason: str
    before: int
    after: int
    source_ids: IdRanges
    trigger: Trigger | None = None
    summary: Summary | None = None
    segment: int | None = None


class ExplainParams(Wire, frozen=True):
    """Names an item, which need not be on the current branch."""

    session_id: SessionId
    item_id: Positive


class ExplainResult(Wire, frozen=True):
    """Where an item is now. `steps` are those on the current branch that touched it, oldest first.

    `excerpt` is of the original, and `shown` of what the request holds in its place. `summary` is the active one that
    covers it. `rewoundAt` is the revision at which it left the branch.
    """

    item_id: int
    place: Place
    kinds: tuple[str, ...]
    turn: int
    time: float
    revision: int
    tokens: int
    tokens_now: int
    pinned: bool
    excerpt: str
    steps: tuple[Reduction, ...]
    shown: str | None = None
    summary: Summary | None = None
    rewound_at: int | None = None


class TimelineParams(Wire, frozen=True):
    """Names a session, and a page of its timeline."""

    session_id: SessionId
    cursor: str | None = None


class Sample(Wire, frozen=True):
    """The request at one moment: its tokens by kind, as in `session/status`, and the budget."""

    revision: int
    time: float
    last_item: int
    size: int
    by_kind: dict[str, int]


class TimelineResult(Wire, frozen=True):
    """The current branch, oldest first: every step, and samples around the steps and evenly between them."""

    samples: tuple[Sample, ...]
    steps: tuple[Reduction, ...]
    next_cursor: str | None = None
