"""`context/overview` and `compaction/*`: what fills the window, and what each compaction kept."""

from typing import Literal

from sidecar_protocol.common import IdRanges, Positive, SessionId, Usage, Wire
from sidecar_protocol.compactions import Trigger

Fate = Literal["kept", "mentioned", "left"]


class Share(Wire, frozen=True):
    """An item, a file or a command, and the tokens that it takes. `itemIds` has the largest first."""

    name: str
    kind: str
    tokens: int
    item_ids: tuple[int, ...]
    pinned: bool = False


class OverviewResult(Wire, frozen=True):
    """The request as it stands. A compaction starts at `trigger` tokens. Each list has the largest first."""

    revision: int
    usage: Usage
    trigger: int
    by_kind: dict[str, int]
    items: tuple[Share, ...]
    files: tuple[Share, ...]
    commands: tuple[Share, ...]


class CompactionRow(Wire, frozen=True):
    """One compaction of the current branch. `number` counts from 1."""

    number: int
    revision: int
    time: float
    trigger: Trigger
    reason: str
    summarizer: str
    before: int
    after: int
    source_ids: IdRanges
    segment: int | None = None
    by_agent: bool = False


class CompactionListResult(Wire, frozen=True):
    """Oldest first."""

    compactions: tuple[CompactionRow, ...]


class HandoverParams(Wire, frozen=True):
    """Names a compaction; by default, the latest."""

    session_id: SessionId
    number: Positive | None = None
    in_full: bool = False


class Memory(Wire, frozen=True):
    """Something that the model knew before a compaction, and what became of it."""

    kind: Literal["instruction", "decision", "file"]
    fate: Fate
    text: str
    item_id: int


class HandoverResult(Wire, frozen=True):
    """`memories` has the newest few of each kind and fate, and `omitted` counts the rest by fate."""

    compaction: CompactionRow
    memories: tuple[Memory, ...]
    omitted: dict[str, int]
