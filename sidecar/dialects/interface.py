"""The values that pass between the core and a dialect."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Raw, Struct

from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar.history.state import Frame
from sidecar_protocol.common import IdRanges

Json = dict[str, Any]


class BadMessage(Exception):
    """`field` is a path inside the message, such as `content[0].type`."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(problem)
        self.field = field


class Edit(Struct, frozen=True):
    """A change to one part of a message. All else, unknown fields included, stays as it is."""

    text: str | None = None
    """Takes the place of all the part's text."""
    arguments: tuple[str, ...] | None = None
    """New arguments for each of the part's calls, in the form of `Call.arguments`."""
    evict: Mapping[int, str] | None = None
    """A note to stand in for each of these media, by index in `Item.media`."""
    call_id: str | None = None
    """The call that a result answers, where `clean` gave that call a new id."""
    remove: bool = False
    """With `text`, a result becomes that text in the user's role."""


class Parts(Struct, frozen=True):
    """A request before it is put together. `head` is our user-role messages: the summaries and the ledger."""

    frame: Frame
    preamble: Sequence[Entry]
    head: Sequence[Entry]
    entries: Sequence[Entry]
    closing: str | None = None
    """User-role text that goes last in this request only: a reminder, or the instruction of a summary call."""
    cache_markers: Literal["auto", "forward", "always"] = "auto"
    as_given: IdRanges | None = None
    """Under `passthrough`, the host's items. Those that were neighbours go out as they came."""
    asks_for_summary: bool = False

    def were_neighbours(self, before: Entry | None, entry: Entry) -> bool:
        """Whether the host itself put `entry` right after `before`, or first, and asked us to leave it so."""
        last = before.id if before else 0
        if self.as_given is None or entry.id <= last or (before and last <= 0):
            return False
        return entry.id == last + 1 or not ranges.clipped(self.as_given, last + 1, entry.id - 1)


class Request(Struct, frozen=True):
    messages: list[Raw]
    system: Raw | None = None
