"""A session at one revision. Only `apply` changes these values, and only in a copy that nobody else holds yet."""

from bisect import bisect_left
from operator import attrgetter, indexOf
from typing import Any, Literal, Self

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar_protocol.common import DialectName, IdRanges, Model, Reported
from sidecar_protocol.compactions import Summary
from sidecar_protocol.context import Rewrite
from sidecar_protocol.sessions import Pin

Outcome = Literal["ok", "failed", "unknown"]

NULL = Raw(b"null")
KEPT_KEYS = 1000
_ID = attrgetter("id")


class Quote(Struct, frozen=True, array_like=True):
    """Text from one item. `about` is the file that it is from or, as "[id] text", what it answers."""

    item_id: int
    text: str
    about: str = ""


class FileUse(Struct, frozen=True, array_like=True):
    """A file that was read or changed. `read_id` is the latest result that gave its text."""

    item_id: int
    path: str
    changed: bool
    read_id: int = 0


class Command(Struct, frozen=True, array_like=True):
    """A command and its outcome. `detail` is its error or verdict; `call_id` is kept while the outcome is unknown."""

    item_id: int
    text: str
    outcome: Outcome
    result_id: int = 0
    detail: str = ""
    call_id: str = ""


class Name(Struct, frozen=True, array_like=True):
    """A name in the index. `weight` grows with each use; `item_id` is the last use."""

    item_id: int
    text: str
    weight: float


class Ledger(Struct, frozen=True, omit_defaults=True):
    """What code remembers, word for word, of the items that left the request. Every list is bounded, oldest first."""

    user_words: tuple[Quote, ...] = ()
    plan: Quote | None = None
    files: tuple[FileUse, ...] = ()
    commands: tuple[Command, ...] = ()
    edits: tuple[Quote, ...] = ()
    names: tuple[Name, ...] = ()
    skills: tuple[Quote, ...] = ()
    jobs: tuple[Command, ...] = ()  # Still running. `detail` is the id that the agent knows each by.
    last_answer: Quote | None = None  # How the agent's last turn closed, which a bare "yes" refers to.


class Profile(Struct, frozen=True, omit_defaults=True):
    """What `session/open` sets. `options` holds only those that the host chose, under their wire names."""

    model: Model
    options: dict[str, Any] = field(default_factory=dict)
    title: str | None = None
    workspace: str | None = None
    parent_id: str | None = None
    agent: str | None = None


class Frame(Struct, frozen=True):
    """The part of a request that is not messages, as the host last gave it."""

    system: Raw = NULL
    tools: Raw = NULL
    settings: Raw = NULL
    system_tokens: int = 0
    tools_tokens: int = 0


class Calibration(Struct, frozen=True):
    """The last report: the provider counted `reported` for our `estimate`. New tokens weigh `slope` each."""

    estimate: int = 0
    reported: int = 0
    slope: float = 1.0


class Lesson(Struct, frozen=True, omit_defaults=True):
    """Why a limit was learned. It is lifted at item `until`, and holds longer with each of its `strikes`.

    `refused` is the least that the provider turned down, in the limit's unit. A `stated` limit was in the error.
    """

    cause: str
    until: int
    strikes: int = 1
    refused: int = 0
    stated: bool = False


class Limits(Struct, frozen=True, omit_defaults=True):
    """What the provider's errors taught us about the current model. `lessons` are by the name of the field."""

    budget: int | None = None
    body_bytes: int | None = None
    images: int | None = None
    binds_reasoning: bool = False
    strict_roles: bool = False
    refused_fields: tuple[str, ...] = ()
    lessons: dict[str, Lesson] = field(default_factory=dict)


class PendingSummary(Struct, frozen=True, omit_defaults=True):
    """A summary written ahead of need, of the entries up to and including `last_entry`.

    It holds while `fingerprint` matches those entries.
    """

    compaction_id: str
    strategy: str
    last_entry: int
    fingerprint: str
    summary: Summary


class History(Struct, omit_defaults=True):
    """One branch of the conversation: all that a rewind restores. A request is preamble, head, then entries."""

    preamble: list[Entry] = field(default_factory=list)
    head: list[Entry] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    summaries: tuple[Summary, ...] = ()
    ledger: Ledger = field(default_factory=Ledger)
    pins: tuple[Pin, ...] = ()
    pending: PendingSummary | None = field(default=None, name="note")
    branch: IdRanges = ()
    dropped: IdRanges = ()
    segments: IdRanges = ()
    turns: int = 0
    first_prompt: str = ""  # Its start, for lists.
    compactions: int = 0
    estimated: bool = False
    head_is_squeezed: bool = False
    open_reasoning: int = 0  # The newest reasoning message, while more of its reply can come.
    has_replied: bool = False  # To the user: a greeting that comes first does not count.
    opening: tuple[int, ...] = ()  # A hash of each subject that the host injected before the first reply.
    array_start: int = 0  # The first item of the host's array, once that has restarted.
    agent_compactions: int = 0
    given_up: IdRanges = ()  # What left in those.
    transcript_tokens: int = 0
    # Of a conversation that was brought in later. The last two are unset once it goes on here.
    first_time: float | None = None
    last_time: float | None = None
    reported: Reported | None = None
    # Running totals over the three lists, so that a routine step need not walk them.
    tokens: int = 0
    size: int = 0
    images: int = 0
    open_calls: int = 0
    open_server_calls: int = 0

    def copy(self) -> Self:
        return replace(self, preamble=list(self.preamble), head=list(self.head), entries=list(self.entries))

    @property
    def messages(self) -> list[Entry]:
        return [*self.preamble, *self.head, *self.entries]

    @property
    def pinned(self) -> set[int | None]:
        """The ids of the pinned items."""
        return {pin.item_id for pin in self.pins}

    def index_of(self, entry_id: int) -> int | None:
        """Finds an entry in `entries`, which are in the order of their ids but for our own and late ones."""
        entries = self.entries
        index = bisect_left(entries, entry_id, key=_ID) if entry_id > 0 else len(entries)
        if index < len(entries) and entries[index].id == entry_id:
            return index
        try:
            return len(entries) - 1 - indexOf(map(_ID, reversed(entries)), entry_id)
        except ValueError:
            return None

    def first_difference(self, other: "History") -> int | None:
        """The first item that is on only one of the two branches."""
        differing = ranges.union(ranges.without(self.branch, other.branch), ranges.without(other.branch, self.branch))
        return differing[0][0] if differing else None


class Attempt(Struct, frozen=True, omit_defaults=True):
    """The newest remedy for a refused request, until a request is accepted.

    `error` is a hash of the refusal, `tried` has one of each remedy for it, and `number` counts the remedies for all.
    `notice` is for the user, if the remedy works. A `temporary` remedy is undone even then.
    """

    number: int
    error: int
    tried: tuple[int, ...] = ()
    is_explained: bool = False
    temporary: bool = False
    notice: str = ""
    gave_up: bool = False


class Baseline(Struct, frozen=True):
    """The state at `revision`, before the remedies on trial, with what the user has said since."""

    revision: int
    history: History
    limits: Limits
    calibration: Calibration


class Secret(Struct, frozen=True):
    """A redacted text, as a keyed hash. The place of its longest word narrows the search for it."""

    key: str
    digest: str
    length: int
    word_start: int
    word_length: int


class Receipt(Struct, frozen=True, array_like=True):
    """The result of an append, for its idempotency key."""

    revision: int
    first_item: int
    count: int


class Session(Struct, omit_defaults=True):
    """All of a session's state.

    `rewrite` is set from a change of the prefix until a request that holds the change is handed out.
    `sent` is whether any request ever was. `interjected` is whether a steer or an injected message came after `Sent`.
    `altered` is whether a rewrite since then was ours, and not the host's own.
    """

    id: str
    dialect: DialectName
    profile: Profile
    created_at: float
    updated_at: float = 0.0
    forked_from: str | None = None
    revision: int = 0
    transcript_revision: int = 0
    author: str | None = None  # The client that last changed the transcript, if it gave an id.
    next_item: int = 1
    next_own: int = -1
    next_summary: int = 1
    next_segment: int = 1
    frame: Frame = field(default_factory=Frame)
    calibration: Calibration = field(default_factory=Calibration)
    limits: Limits = field(default_factory=Limits)
    attempt: Attempt | None = None
    baseline: Baseline | None = None
    sent: bool = False
    interjected: bool = False
    altered: bool = False
    rewrite: Rewrite | None = None
    secrets: tuple[Secret, ...] = ()
    receipts: dict[str, Receipt] = field(default_factory=dict)
    history: History = field(default_factory=History)

    def copy(self) -> Self:
        return replace(self, history=self.history.copy())

    @property
    def tokens(self) -> int:
        """Our own count of the request, before calibration."""
        return self.frame.system_tokens + self.frame.tools_tokens + self.history.tokens

    @property
    def binding(self) -> tuple[object, ...]:
        """What counts and thinking depend on outside the history. Going back keeps the present values of these."""
        return self.frame.system, self.frame.tools, self.profile.model.name, self.limits.binds_reasoning

    @property
    def budget(self) -> int:
        declared = self.profile.model.context_window - self.profile.model.max_output_tokens
        return min(declared, self.limits.budget or declared)
