"""The log's vocabulary. These tags and fields are the stored format: add to them, and never change them."""

from msgspec import Raw, Struct, field

from sidecar.history.items import Form
from sidecar.history.state import Attempt, Calibration, Frame, Ledger, Limits, PendingSummary, Profile, Secret
from sidecar_protocol.common import DialectName, IdRanges, MessageInfo, Natural, Reported
from sidecar_protocol.compactions import Compaction, Summary
from sidecar_protocol.options import CompactionDetail
from sidecar_protocol.sessions import Pin

RESTART = "restart"
"""The strategy of the `Reduced` that records an agent's own compaction."""


class _Event(Struct, frozen=True, omit_defaults=True):
    """Each event states its own tag, so that renaming a class changes no log."""


class Created(_Event, frozen=True, tag="created"):
    """The first event of every log. `secrets` are those that were redacted from its parent."""

    session_id: str
    dialect: DialectName
    profile: Profile
    secrets: tuple[Secret, ...] = ()


class Forked(_Event, frozen=True, tag="forked"):
    """From here on the log belongs to a new session, whose counters go on from its origin's."""

    session_id: str
    origin: str
    next_item: int
    next_summary: int
    next_segment: int
    secrets: tuple[Secret, ...] = ()


class Configured(_Event, frozen=True, tag="configured"):
    profile: Profile


class Framed(_Event, frozen=True, tag="framed"):
    frame: Frame


class Splice(Struct, frozen=True, array_like=True):
    """A JSON text keeps its first `start` and last `end` characters, and has `text` between them."""

    start: int
    text: str
    end: int


class Reframed(_Event, frozen=True, tag="reframed"):
    """A `Framed`, given by how it differs from the frame before. `base` is that frame's checksum."""

    base: int
    system: Splice
    tools: Splice
    settings: Splice
    system_tokens: int
    tools_tokens: int


class Appended(_Event, frozen=True, tag="appended"):
    """The one stored copy of an original. `info` is the host's; `synthetic` and `steer` are what we concluded.

    `at` is its index in the entries, or in the preamble if `leading`; by default it goes last.
    """

    id: Natural
    message: Raw
    tokens: int
    turn: int
    starts_turn: bool = False
    synthetic: str | None = None
    steer: bool = False
    info: MessageInfo | None = None
    at: int | None = None
    leading: bool = False
    estimated: bool = False

    def written_at(self, stored_at: float) -> float:
        """The host's time for the message, if it gave one."""
        return self.info.time if self.info and self.info.time is not None else stored_at


class Keyed(_Event, frozen=True, tag="keyed"):
    """The append in this change had an idempotency key."""

    key: str
    first_item: int
    count: int


class OwnMessage(Struct, frozen=True):
    """A message that we wrote."""

    id: int
    message: Raw
    tokens: int


class Inserted(_Event, frozen=True, tag="inserted"):
    """A filler for a call without a result, or a reminder that has to stay."""

    own: OwnMessage
    form: Form
    at: int


class Replaced(_Event, frozen=True, tag="replaced"):
    """From now on the model sees `message` in place of this entry.

    With `provisional`, the original goes out instead for as long as the dialect finds it valid.
    """

    id: int
    message: Raw
    tokens: int
    form: Form
    provisional: bool = False


class Removed(_Event, frozen=True, tag="removed"):
    """Entries that leave the request. What the host dropped also leaves recall."""

    ids: tuple[int, ...]
    by_host: bool = False


class Reduced(_Event, frozen=True, tag="reduced"):
    """The record of a reduction that the other events of this change carry out."""

    strategy: str
    reason: str
    before: int
    after: int
    source_ids: IdRanges


class Segment(Struct, frozen=True):
    """What it takes to write a segment's file again."""

    number: int
    detail: CompactionDetail


class Compacted(_Event, frozen=True, tag="compacted"):
    """The first `cut` entries leave, except those `held` in place and those `hoisted` to the preamble.

    `record.summary` joins the active summaries, in place of its children.
    """

    record: Compaction
    cut: int
    held: tuple[int, ...] = ()
    hoisted: tuple[int, ...] = ()
    segment: Segment | None = None


class Carried(_Event, frozen=True, tag="carried"):
    """A part of the items `sources` that stays in force joins the preamble, at index `at`, as a message of ours."""

    id: int
    message: Raw
    tokens: int
    sources: tuple[int, ...]
    turn: int
    at: int


class Attempted(_Event, frozen=True, tag="attempted"):
    """A step of a compaction that did not change the history: a rejected answer, a retry, a failure."""

    record: Compaction


class SummaryStored(_Event, frozen=True, tag="noted"):
    """Sets the pending summary, or discards it."""

    pending: PendingSummary | None = field(name="note")


class Headed(_Event, frozen=True, tag="headed"):
    """The ledger, and the messages that show it and the summaries. `summaries` is set if their text changed.

    `squeezed` says that the messages were cut short to make one request fit.
    """

    ledger: Ledger
    messages: tuple[OwnMessage, ...]
    summaries: tuple[Summary, ...] | None = None
    squeezed: bool = False


class Pinned(_Event, frozen=True, tag="pinned"):
    """All the pins."""

    pins: tuple[Pin, ...]


class Rewritten(_Event, frozen=True, tag="rewritten"):
    """The next request will not extend the last, from this item on (0: from the very start).

    `head` says that our own messages changed, whatever the reason.
    """

    reason: str
    from_item: int = 0
    head: bool = False

    @property
    def is_hosts_own(self) -> bool:
        """Whether the request would have changed in the same way without us."""
        if self.reason == "rewind":
            return self.from_item > 0  # Otherwise it undid one of our reductions.
        return self.reason in ("system", "tools", "edit", "model_switch") and not self.head


class Sent(_Event, frozen=True, tag="sent"):
    """A request that holds every rewrite so far was handed out."""


class Calibrated(_Event, frozen=True, tag="calibrated"):
    calibration: Calibration


class Billed(_Event, frozen=True, tag="billed"):
    """What the provider counted for one call of the conversation, or for one that wrote a `summary`."""

    usage: Reported
    summary: bool = False


class Limited(_Event, frozen=True, tag="limited"):
    limits: Limits


class Baselined(_Event, frozen=True, tag="baselined"):
    """The remedies that follow are on trial, and `Undone` returns to this state."""


class Tried(_Event, frozen=True, tag="tried"):
    """A remedy for a refused request. None ends the trial, and what it changed stays."""

    attempt: Attempt | None


class Undone(_Event, frozen=True, tag="undone"):
    """The history, the limits and the calibration return to the baseline, which was taken at `revision`."""

    revision: int


class Recounted(_Event, frozen=True, tag="recounted"):
    """New counts by entry id, once the vocabulary has arrived or the model has changed."""

    tokens: dict[int, int]
    estimated: bool = False


class Rewound(_Event, frozen=True, tag="rewound"):
    """The history returns to what it was after `revision` or, with `before_item`, part-way through that change."""

    revision: int
    before_item: int | None = None


class Retracted(_Event, frozen=True, tag="retracted"):
    """The newest items leave the branch, as in a rewind, but a compaction that came after them stays."""

    ids: IdRanges
    turns: int


class Restarted(_Event, frozen=True, tag="restarted"):
    """The host's array now begins at this item, as after its own compaction. Earlier items stay on the branch."""

    first_item: int


class Authored(_Event, frozen=True, tag="authored"):
    """The client with this id made the latest change to the transcript."""

    client_id: str


class Redacted(_Event, frozen=True, tag="redacted"):
    """A text was replaced throughout the log."""

    count: int
    secret: Secret | None = None


Event = (
    Created
    | Forked
    | Configured
    | Framed
    | Reframed
    | Appended
    | Keyed
    | Inserted
    | Replaced
    | Removed
    | Reduced
    | Compacted
    | Carried
    | Attempted
    | SummaryStored
    | Headed
    | Pinned
    | Rewritten
    | Sent
    | Calibrated
    | Billed
    | Limited
    | Baselined
    | Tried
    | Undone
    | Recounted
    | Rewound
    | Retracted
    | Restarted
    | Authored
    | Redacted
)


class Change(Struct, frozen=True):
    """One line of the log. It lands whole or not at all."""

    revision: int
    time: float
    events: tuple[Event, ...]
