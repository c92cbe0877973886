"""A model call as an SDK or a framework makes it: the fields of a request's body, with the whole conversation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile
from threading import Event
from typing import Any

from msgspec import Raw

import sidecar_protocol as wire
from sidecar_client import _sdk
from sidecar_client._json import raw

Fields = dict[str, Any]

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Some providers only stream, and a summary must be kept and routed no differently from the conversation.
_AS_THE_CALLER = ("model", "stream", "stream_options", "store", "provider")
# The daemon stores these without their credentials.
_WITH_CREDENTIALS = ("tools", "mcp_servers")
_REPLY_TYPES = ("function_call", "custom_tool_call", "reasoning")


@dataclass
class ModelCall:
    """`summarize` sends a summary's fields the way that this call goes, until its event says that it is cancelled."""

    dialect: wire.DialectName
    fields: Fields
    summarize: Callable[[Fields, Event], wire.CompleteResult]
    session: str | None = None
    url: str | None = None

    @property
    def names(self) -> _sdk.Names:
        return _sdk.NAMES[self.dialect]

    @property
    def messages(self) -> list[Any]:
        return list(self.fields[self.names.messages])

    @cached_property
    def raws(self) -> list[Raw]:
        return list(map(raw, self.messages))

    @property
    def system(self) -> Any:
        return self.fields.get(self.names.system or "")

    @property
    def settings(self) -> Fields:
        return _sdk.settings_of({name: each for name, each in self.fields.items() if name not in self.names[:2]})

    @property
    def output_cap(self) -> int | None:
        return next((cap for name in _CAPS if type(cap := self.fields.get(name)) is int and cap > 0), None)

    @property
    def has_reply(self) -> bool:
        """A greeting before the first prompt is none."""
        talk = dropwhile(lambda each: _get(each, "role") != "user", self.messages)
        return any(_get(each, "role") == "assistant" or _get(each, "type") in _REPLY_TYPES for each in talk)

    @cached_property
    def opening(self) -> int:
        """A hash of the first prompt's words, which a moved cache marker does not change."""
        said = (_get(each, "content") for each in self.messages if _get(each, "role") == "user")
        content = next(said, None)
        parts = [_get(part, "text") for part in content] if isinstance(content, list) else [content]
        return hash("".join(each for each in parts if isinstance(each, str)))

    @cached_property
    def leading(self) -> int:
        """How many system messages come first."""
        return sum(1 for _ in takewhile(lambda each: _get(each, "role") in ("system", "developer"), self.messages))

    @cached_property
    def system_digest(self) -> int:
        return hash((bytes(raw(self.system)), *map(bytes, self.raws[: self.leading])))

    def digest(self, length: int) -> int:
        """A hash of the first messages, without the system text, which may hold a clock."""
        return hash(tuple(map(bytes, self.raws[self.leading : length])))

    def fields_with(self, messages: list[Any], system: Any) -> Fields:
        """`fields` itself, if these are what it has."""
        if (messages, system) == (self.messages, self.system):
            return self.fields
        return self.fields | _sdk.request_arguments(self.dialect, messages, system)

    def summary_fields(self, params: wire.CompleteParams) -> Fields:
        fields = dict(params.settings or {}) | ({"tools": params.tools} if params.tools else {})
        repeated = (*_AS_THE_CALLER, *(name for name in _WITH_CREDENTIALS if name in fields))
        return (
            fields
            | {name: self.fields[name] for name in repeated if name in self.fields}
            # Servers differ in the name of the cap, and some refuse any.
            | {name: params.max_output_tokens for name in _CAPS if self.fields.get(name)}
            | _sdk.request_arguments(self.dialect, params.messages, params.system)
        )


def _get(value: object, key: str) -> Any:
    return value.get(key) if isinstance(value, Mapping) else None
