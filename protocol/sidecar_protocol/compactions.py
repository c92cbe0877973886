"""Records of what left the request, and of the summaries that stand in for it."""

from typing import Literal

from sidecar_protocol.common import IdRanges, Wire

CompactionStatus = Literal["prefire", "in_progress", "completed", "failed", "cancelled"]
Trigger = Literal["manual", "automatic", "overflow", "model_switch", "event", "backlog"]


class Fact(Wire, frozen=True):
    """A statement and the items that support it."""

    text: str
    item_ids: tuple[int, ...]


class Summary(Wire, frozen=True):
    """A summary and its provenance. Level 1 covers only items; a higher level also merges its `children`."""

    id: int
    level: int
    summarizer: str
    prompt_version: str
    source_ids: IdRanges
    time: float
    text: str
    tokens: int
    children: tuple[int, ...] = ()
    known_facts: tuple[Fact, ...] = ()
    open_questions: tuple[Fact, ...] = ()
    evidence_ids: tuple[Fact, ...] = ()


class Compaction(Wire, frozen=True):
    """One step of a compaction. `before` and `after` are the request's tokens.

    `strategy` is `pass1`, `pass2`, `single`, `extractive`, `trim` or, where there was nothing to gain, `none`.
    `fallback` says why it was done without the model, where that failed or was late.
    """

    session_id: str
    compaction_id: str
    status: CompactionStatus
    trigger: Trigger
    strategy: str
    reason: str
    before: int
    after: int
    source_ids: IdRanges
    summary: Summary | None = None
    segment: int | None = None
    revision: int | None = None
    fallback: str | None = None
