"""All that the core asks of a provider's message format."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Raw, Struct

from sidecar.dialects.models import ModelFacts
from sidecar.history import ranges
from sidecar.history.items import Call, Entry, Item
from sidecar.history.state import Frame
from sidecar_protocol.common import DialectName, IdRanges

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
    cache_markers: Literal["auto", "forward"] = "auto"
    as_given: IdRanges | None = None
    """Under `passthrough`, the host's items. Those that were neighbours go out as they came."""

    def were_neighbours(self, before: Entry | None, entry: Entry) -> bool:
        """Whether the host itself put `entry` right after `before`, or first, and asked us to leave it so."""
        last = before.id if before else 0
        if self.as_given is None or entry.id <= last or (before and last <= 0):
            return False
        return entry.id == last + 1 or not ranges.clipped(self.as_given, last + 1, entry.id - 1)


class Request(Struct, frozen=True):
    messages: list[Raw]
    system: Raw | None = None


class Dialect(Protocol):
    """Stateless. No method changes its arguments."""

    name: DialectName
    reply_spans_messages: bool
    """Whether neighbouring assistant-side messages are one reply, whose results follow the last of them."""
    roles_alternate: bool
    """Whether they must for every model."""

    def check(self, message: Json) -> None:
        """Raises `BadMessage`. Unknown blocks and fields pass."""

    def parse(self, message: Json) -> tuple[Item, ...]:
        """At least one item for any message that passed `check`. Results come before a user's text."""

    def clean(self, message: Json) -> Json | None:
        """Without the debris that the provider would reject: `message` itself if it has none, None if that is all."""

    def is_tolerated(self, message: Json, model: str) -> bool:
        """Whether the model's server may well take the debris that `clean` finds in this message."""

    def edit(self, message: Json, edits: Mapping[int, Edit]) -> Json | None:
        """`edits` is by index in `parse(message)`. None if nothing that may be sent is left."""

    def detached(self, message: Json) -> Json | None:
        """A part of a reply as it may be sent once the reasoning before it has left: often `message` itself."""

    def user_message(self, text: str) -> Json: ...

    def result_message(self, call: Call, text: str) -> Json: ...

    def render(self, parts: Parts, facts: ModelFacts) -> Request:
        """Runs on every step: an entry's `raw` goes out as it is, unless a role rule or a cache marker forbids."""

    def without_markers(self, value: Any) -> Any:
        """A message, system text or tool list without its cache markers, for comparing."""

    def with_markers_of(self, message: Json, marked: Json) -> Json:
        """`message` with exactly the cache markers of `marked`, the host's newer copy of its original."""

    def prompt_tools(self, tools: Any, loaded: str) -> Any:
        """Those of a tool list that the prompt holds: a deferred one only if the text `loaded` names it."""

    def system_text(self, system: Any) -> str:
        """The words of `context/prepare`'s `system`. Raises `BadMessage`."""

    def tool_definition(self, name: str, description: str, schema: Json) -> Json: ...

    def input_tokens(self, usage: Json) -> int | None:
        """The size of the prompt, cached tokens included. None if this usage object cannot tell."""
