"""What the daemon tells every window on a session. `session/compaction` carries a `Compaction`."""

from typing import Literal

from sidecar_protocol.common import Wire
from sidecar_protocol.sessions import SessionRow

ChangeKind = Literal["append", "edit", "rewind", "drop", "redact", "pin", "rewrite", "configure", "turn", "delete"]
ListChange = Literal["create", ChangeKind]


class UsageNotice(Wire, frozen=True):
    """Tokens in the request as it stands. `compacting` is set while a model writes a summary.

    `warning` says what cannot shrink, or that a provider cut the prompt.
    """

    session_id: str
    used: int
    size: int
    estimated: bool
    revision: int
    compacting: Literal["prefire", "in_progress"] | None = None
    warning: str | None = None


class ChangedNotice(Wire, frozen=True):
    """A follower reads the transcript again from `fromItem`. Kind `turn` carries `turnHeld`."""

    session_id: str
    revision: int
    kind: ChangeKind
    from_item: int | None = None
    turn_held: bool | None = None


class ListedNotice(Wire, frozen=True):
    """A row of the list of sessions has come, changed or gone. Only a deleted session has no `row`."""

    session_id: str
    kind: ListChange
    row: SessionRow | None = None
