"""The provider-neutral view of a message, and the entry that holds one in the history."""

import re
from functools import cached_property
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.json import decode

from sidecar.history.names import distinct_names

Kind = Literal["system", "user", "assistant", "tool_result", "backend_tool_call", "reasoning"]
REPLY_KINDS: frozenset[Kind] = frozenset({"assistant", "backend_tool_call", "reasoning"})

Form = Literal["original", "revised", "cleaned", "trimmed", "cleared", "notice", "filler", "reminder", "head"]
"""How an entry differs from what was appended.

`revised` is the host's own later version, `cleaned` kept all its words, and the last three are our own messages.
"""

REDACTED = "[redacted]"
UNIQUE = ""

# Argument keys, and the escapes that would join a letter to the name after them.
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|.)|"\w{1,40}":')

_MARKER = re.compile(rb'"(?:cache_control|prompt_cache_breakpoint)"\s*:\s*[^n\s]')


class Call(Struct, frozen=True):
    """A tool call. `arguments` is JSON, or free text for a custom tool. `wire_type` and `toolset` shape its result.

    The model goes on without the result of a call that `is_async`.
    """

    id: str
    name: str
    arguments: str
    wire_type: str = ""
    toolset: str = ""
    is_async: bool = False


class Media(Struct, frozen=True):
    """An image or a document. `size` is its bytes in the request; a measure that is not known is 0."""

    kind: Literal["image", "document"]
    size: int
    width: int = 0
    height: int = 0
    pages: int = 0
    detail: str = ""


class Item(Struct, frozen=True):
    """One numbered part of a message.

    `call_id` names the call that a `tool_result`, or the result half of a `backend_tool_call`, answers.
    A result has a `tool_name` where it may pair by that.
    A `running` result leaves its call open for a later one.
    `opaque_size` is the length of content that costs tokens but cannot be read, such as encrypted reasoning.

    A `verbatim` part means something to the provider beyond its text, so it is never shortened, joined or reworded.
    With a `subject`, it also outlives compactions, until a later part has the same one. Nothing replaces `UNIQUE`.
    """

    kind: Kind
    text: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    failed: bool = False
    media: tuple[Media, ...] = ()
    opaque_size: int = 0
    running: bool = False
    verbatim: bool = False
    subject: str | None = None
    tool_name: str = ""

    @property
    def words(self) -> str:
        """The text, and the arguments of the calls."""
        return "\n".join([self.text, *(call.arguments for call in self.calls)]) if self.calls else self.text


class Entry(Struct, frozen=True, omit_defaults=True, dict=True):
    """A message as the model sees it. Our own messages have negative ids, which never reach the wire.

    `items` is derived from `raw` and is not stored. `digest` and `full_tokens` are the original's.
    `as_sent` is the original of a message that was repaired, where the provider may take that too.
    `sources` are the items that a message of ours was copied from.
    """

    id: int
    raw: Raw
    tokens: int
    full_tokens: int = 0
    digest: int = 0
    form: Form = "original"
    turn: int = 0
    starts_turn: bool = False
    synthetic: str | None = None
    steer: bool = False
    as_sent: str = ""
    sources: tuple[int, ...] = ()
    items: tuple[Item, ...] = ()

    @property
    def kind(self) -> Kind:
        """The kind of the first part, which decides where the message may stand."""
        return self.items[0].kind

    @property
    def is_reply(self) -> bool:
        return self.items[0].kind in REPLY_KINDS

    @property
    def is_only_reasoning(self) -> bool:
        return self.items[0].kind == "reasoning" and all(item.kind == "reasoning" for item in self.items)

    @property
    def is_verbatim(self) -> bool:
        return any(item.verbatim for item in self.items)

    @property
    def is_intact(self) -> bool:
        return self.form in ("original", "revised", "cleaned")

    @property
    def calls(self) -> list[Call]:
        """The calls that the host must answer."""
        return [call for item in self.items if item.kind == "assistant" for call in item.calls]

    @cached_property
    def may_be_marked(self) -> bool:
        return may_be_marked(self.raw)

    @cached_property
    def names(self) -> dict[str, None]:
        """The entry's identifiers, file names and ticket ids, as an ordered set."""
        texts = [item.text for item in self.items]
        texts += [_ESCAPE.sub(" ", call.arguments) for item in self.items for call in item.calls]
        return distinct_names("\n".join(texts))

    def decoded(self) -> dict[str, Any]:
        return decode(self.raw, type=dict)

    def text_of(self, kind: Kind) -> str:
        return "\n".join(item.text for item in self.items if item.kind == kind and item.text)


def may_be_marked(raw: Raw | bytes) -> bool:
    """Whether JSON may hold a cache marker. It rules out nearly every message without decoding it."""
    data = bytes(raw)
    return (b'"cache_control"' in data or b'"prompt_cache_breakpoint"' in data) and bool(_MARKER.search(data))
