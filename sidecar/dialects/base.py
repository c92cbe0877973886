"""The `Dialect`, and what the dialects have in common."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from msgspec import Raw
from msgspec.json import encode

from sidecar.dialects import extra_fields, markers, provider_errors
from sidecar.dialects.checks import check_content
from sidecar.dialects.content import read_content
from sidecar.dialects.interface import BadMessage, Edit, Json, Parts, Request
from sidecar.dialects.media import media_along
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.usage import input_tokens
from sidecar.history.items import Call, Item, Media
from sidecar.history.state import Frame
from sidecar_protocol.common import DialectName


def raw_message(role: str, content: Any) -> Raw:
    return Raw(encode({"role": role, "content": content}))


ASSISTANT_BRIDGE = raw_message("assistant", "Noted.")
USER_BRIDGE = raw_message("user", "Continue.")


def system_of(frame: Frame) -> Raw | None:
    return None if bytes(frame.system) == b"null" else frame.system


class Setup(NamedTuple):
    """The lines of the system text and the names of the tools, which tell one agent from another."""

    system: set[str]
    tools: set[str]


class Dialect(Protocol):
    """All that the core asks of a provider's format, and the answers that formats share. No method changes a value."""

    name: DialectName
    reply_spans_messages: bool
    """Whether neighbouring assistant-side messages are one reply, whose results follow the last of them."""
    roles_alternate: bool = False
    """Whether they must for every model."""
    pairs_by_name: bool = False
    """Whether a call or its result may lack an id. They then pair by the tool's name, and so by their order."""
    may_end_in_reasoning: bool = False
    """Whether the provider takes a reply that ends in reasoning alone."""
    array_field: str = "messages"
    system_field: str | None = None
    """The fields of a request's body that hold its messages and, if it is no message, its system text."""
    no_tool_calls: ClassVar[Json] = {"tool_choice": "none"}
    """The settings that forbid a tool call."""

    def check(self, message: Json) -> None:
        """Raises `BadMessage` unless the message is of this dialect. Unknown blocks and fields pass."""

    def parse(self, message: Json) -> tuple[Item, ...]:
        """Splits a checked message into one item or more. Results come before a user's text."""

    def clean(self, message: Json) -> Json | None:
        """Removes debris that the provider would reject: `message` itself if it has none, None if that is all."""

    def is_tolerated(self, message: Json, model: str) -> bool:
        """Whether the model's server may well take the debris that `clean` finds in this message."""

    def edit(self, message: Json, edits: Mapping[int, Edit]) -> Json | None:
        """Applies `edits`, by index in `parse(message)`. None if nothing that may be sent is left."""

    def detached(self, message: Json) -> Json | None:
        """A part of a reply as it may be sent once the reasoning before it has left: often `message` itself."""
        return message

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def assistant_message(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def optional_fields(self, message: Json) -> set[str]:
        """The names of the fields, in a message and in its parts, that it is valid without."""
        return extra_fields.names_in(message)

    def without_fields(self, message: Json, names: Collection[str]) -> Json:
        """The message without those of its optional fields."""
        return extra_fields.without(message, names)

    def path_in_error(self, text: str) -> provider_errors.Path:
        """The place that an error names: the index of a message, then the keys and indexes inside it."""
        return provider_errors.path_in(text, self.array_field)

    def media_at(self, message: Json, path: provider_errors.Path) -> Media | None:
        """The attachment that a path inside a message leads to, or through."""
        return media_along(message, path)

    def result_message(self, call: Call, text: str) -> Json: ...

    def render(self, parts: Parts, facts: ModelFacts) -> Request:
        """Puts a request together. An entry's `raw` goes out as it is, unless a role rule or a marker forbids."""

    def without_markers(self, value: Any) -> Any:
        """A message, system text or tool list without its cache markers, for comparing."""
        return markers.without_markers(value)

    def with_markers_of(self, message: Json, marked: Json) -> Json:
        """`message` with exactly the cache markers of `marked`, the host's newer copy of its original."""
        return markers.with_markers_of(message, marked)

    def prompt_tools(self, tools: Any, loaded: str) -> Any:
        """Those of a tool list that the prompt holds: a deferred one only if the text `loaded` names it."""
        return tools

    def system_text(self, system: Any) -> str:
        """The words of `context/prepare`'s `system`. Raises `BadMessage`."""
        check_content(system, "system", foreign=())
        return read_content("system", system).text

    def given_system(self, rendered: Any, transcript: Iterable[Json]) -> Any:
        """Returns the system text of a request without what `render` moved there from the transcript."""
        return rendered

    def setup(self, system: Any, tools: Any, leading: Sequence[Json]) -> Setup:
        """Reads an agent's set-up from a request's `system`, its `tools` and the system messages that lead it."""
        contents = [system, *(each.get("content") for each in leading if each.get("role") in ("system", "developer"))]
        try:
            lines = {line for content in contents for line in self.system_text(content).splitlines() if line.strip()}
        except BadMessage:
            lines = set()
        lists = [tools, *(each.get("tools") for each in leading)]
        return Setup(lines, {_tool_name(tool) for each in lists if isinstance(each, list) for tool in each})

    def tool_definition(self, name: str, description: str, schema: Json) -> Json: ...

    def input_tokens(self, usage: Json) -> int | None:
        return input_tokens(usage)


def _tool_name(tool: Any) -> str:
    match tool:
        case {"name": name} | {"function": {"name": name}} | {"type": name}:
            return str(name)
    return ""
