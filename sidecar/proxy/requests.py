"""An agent's request to a model: its array, and what it says about the conversation that it belongs to."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from msgspec import Raw

from sidecar.dialects.fingerprints import Fingerprint, Fingerprinter, leading_of, past_greeting
from sidecar.dialects.interface import BadMessage
from sidecar.dialects.registry import dialect_named
from sidecar.dialects.settings import OUTPUT_CAPS
from sidecar.dialects.spelling import field, key_in
from sidecar.history import injected
from sidecar.history.items import Item
from sidecar.history.state import NULL
from sidecar.proxy.errors import ProxyError
from sidecar.proxy.upstream import Address
from sidecar.unicode import well_formed
from sidecar_client._sdk import answers_a_reference
from sidecar_protocol import DialectName

UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
AGENT_WINDOW_HEADER = "x-sidecar-agent-window"
"""The window that the agent believes this request's model to have."""
_ASKING_BYTES = 600  # A request for a title says so at once.


class Endpoint(NamedTuple):
    """A path that takes a conversation. One that `only_quotes` counts or compacts it, and is no step of it.

    `envelope` is the field that holds the request, if the body is not the request itself.
    """

    suffix: str
    dialect: DialectName
    only_quotes: bool = False
    envelope: str | None = None

    @property
    def array_field(self) -> str:
        return dialect_named(self.dialect).array_field

    @property
    def system_field(self) -> str | None:
        return dialect_named(self.dialect).system_field


_ENDPOINTS = (
    Endpoint("/messages", "anthropic"),
    Endpoint("/messages/count_tokens", "anthropic", only_quotes=True),
    Endpoint("/chat/completions", "openai-chat"),
    Endpoint("/responses", "openai-responses"),
    Endpoint("/responses/input_tokens", "openai-responses", only_quotes=True),
    Endpoint("/responses/compact", "openai-responses", only_quotes=True),
    Endpoint(":generateContent", "gemini"),
    Endpoint(":streamGenerateContent", "gemini"),
    Endpoint(":countTokens", "gemini", only_quotes=True),
)
_COUNTED_REQUEST = "generateContentRequest"
_GEMINI_FIELDS = ("systemInstruction", "generationConfig", "toolConfig", "cachedContent", _COUNTED_REQUEST)
# A prefix for session ids, then the headers that name a conversation and its parent. The first row that fits counts.
_ID_HEADERS = (
    ("claude", "x-claude-code-agent-id", "x-claude-code-session-id"),
    ("claude", "x-claude-code-session-id", ""),
    ("codex", "thread-id", "x-codex-parent-thread-id"),
    ("codex", "thread-id", "session-id"),
    ("codex", "thread-id", ""),
    ("agent", "x-session-id", "x-parent-session-id"),
    ("agent", "x-session-id", ""),
)
# Side requests that look like the next turn. One that is not listed is stored, and taken back by the next request.
_SIDE_REQUEST = re.compile(
    rb'"type":\s*"compaction_trigger"|"(?:<system-reminder>(?:\\n)?This is a side question|\[SUGGESTION MODE'
    rb"|CRITICAL: Respond with TEXT ONLY|You are performing a CONTEXT CHECKPOINT COMPACTION)"
)
_HISTORY_ELSEWHERE = ("previous_response_id", "conversation", "cachedContent")
_REFERENCE = re.compile(rb'"item_reference"')
_LONE_PROMPTS = {"input": b'"', "contents": b"{"}
"""How an array's field begins if it holds a single prompt instead."""
_ASKS_FOR_TITLE = re.compile(
    r"\b(?:write|generate|create|suggest|give)s?\b[^.\n]{0,60}\btitles?\b|\btitle (?:for|this)\b", re.IGNORECASE
)
_READS_AS_SUMMARY = re.compile(
    r"\bsummary\b|<state_snapshot>|\bso far\b|previous conversation|\bcompacted\b", re.IGNORECASE
)


class Name(NamedTuple):
    """The session ids that the agent's headers stand for."""

    session_id: str
    parent_id: str | None


@dataclass(frozen=True)
class ModelRequest:
    """`fields` is the body without its array. `fingerprints` leaves out the system messages at the array's head.

    `system_fingerprints` has those, after that of the system field. `is_retry` says that the provider has refused it.
    """

    endpoint: Endpoint
    address: Address
    name: Name | None
    client: str
    agent_window: int | None
    fields: dict[str, Raw]
    messages: list[Raw]
    fingerprints: list[Fingerprint]
    system_fingerprints: list[Fingerprint]
    is_retry: bool = False

    @property
    def dialect(self) -> DialectName:
        return self.endpoint.dialect

    @property
    def model(self) -> str:
        if self.dialect == "gemini":
            return unquote(self.address.path).rstrip("/").rpartition(":")[0].rpartition("/")[2][:300] or "unknown"
        return str(self.value("model") or "unknown")[:300]

    @property
    def system(self) -> Raw:
        return self.fields.get(self.endpoint.system_field or "", NULL)

    @property
    def leading(self) -> list[Raw]:
        return self.messages[: len(self.messages) - len(self.fingerprints)]

    @property
    def output_cap(self) -> int | None:
        caps = (*map(self.value, OUTPUT_CAPS), field(self.value("generationConfig"), "maxOutputTokens"))
        return next((cap for cap in caps if type(cap) is int and cap > 0), None)

    @cached_property
    def has_reply(self) -> bool:
        return any(each.is_reply for each in past_greeting(self.fingerprints))

    @cached_property
    def has_tools(self) -> bool:
        declared = self.fields.get("tools", self.fields.get("functions", NULL))
        return b"{" in bytes(declared) or any(b'"additional_tools"' in bytes(raw) for raw in self.leading)

    @cached_property
    def is_side_request(self) -> bool:
        """Whether it says or suggests so. The daemon tells others by how they stand to the session."""
        return self.says_it_is_aside or (not self.is_retry and (self.output_cap == 1 or self._asks_for_title()))

    @cached_property
    def says_it_is_aside(self) -> bool:
        if self.endpoint.only_quotes or _SIDE_REQUEST.search(self.messages[-1]):
            return True
        # Gemini CLI chooses a model, looks for loops and searches the web so.
        return "geminicli" in self.client.lower() and b"functionDeclarations" not in bytes(
            self.fields.get("tools", NULL)
        )

    @property
    def ends_in_prompt(self) -> bool:
        return any(item.kind == "user" for item in self._parsed(self.messages[-1]))

    @property
    def opens_with_summary(self) -> bool:
        return bool(_READS_AS_SUMMARY.search(self.opening_text))

    @cached_property
    def opening_text(self) -> str:
        """All the text before the first reply."""
        return "\n".join(item.text for items in self._items(is_reply=False) for item in items)

    @cached_property
    def first_prompt(self) -> str:
        """The user's first words or, if there are none before the first reply, whatever stands there."""
        texts = ("\n".join(item.text for item in items if item.kind == "user") for items in self._items(is_reply=False))
        return next(filter(None, (injected.separate(text)[0] for text in texts)), self.opening_text)

    @cached_property
    def first_reply(self) -> str:
        items = (item for items in self._items(is_reply=True) for item in items if item.kind == "assistant")
        return "".join(item.text + "".join(call.id for call in item.calls) for item in items)

    def value(self, name: str) -> Any:
        with suppress(*UNREADABLE):
            return msgspec.json.decode(self.fields.get(name, NULL))
        return None

    def body(self, messages: list[Raw], system: Raw) -> bytes:
        changed: dict[str, Any] = {self.endpoint.array_field: messages}
        if self.endpoint.system_field and system != NULL:
            changed[self.endpoint.system_field] = system
        envelope = self.endpoint.envelope
        return msgspec.json.encode({envelope: self.fields | changed} if envelope else self.fields | changed)

    def _asks_for_title(self) -> bool:
        """Where the prompt before asked for one too, titles are what the conversation is about."""
        if self.has_tools:
            return False
        if self.has_reply:
            return _speaks_of_title(self.messages[-1]) and not any(map(_speaks_of_title, self.messages[-3:-2]))
        return any(map(_speaks_of_title, (self.system, *self.leading, *self.messages[-2:])))

    def _items(self, *, is_reply: bool) -> Iterator[tuple[Item, ...]]:
        """The parts of the first run of replies, or of the prompts before it."""
        has_begun, fingerprints = not is_reply, past_greeting(self.fingerprints)
        for raw, each in zip(self.messages[len(self.messages) - len(fingerprints) :], fingerprints, strict=True):
            if each.is_reply == is_reply:
                has_begun = True
                yield self._parsed(raw)
            elif has_begun:
                return

    def _parsed(self, raw: Raw) -> tuple[Item, ...]:
        dialect = dialect_named(self.dialect)
        with suppress(BadMessage, *UNREADABLE):
            dialect.check(message := msgspec.json.decode(raw, type=dict))
            return dialect.parse(message)
        return ()


def _speaks_of_title(raw: Raw) -> bool:
    return bool(_ASKS_FOR_TITLE.search(bytes(raw)[:_ASKING_BYTES].decode(errors="ignore")))


def endpoint_of(path: str) -> Endpoint | None:
    return next((each for each in _ENDPOINTS if unquote(path).rstrip("/").endswith(each.suffix)), None)


def opened(endpoint: Endpoint, body: bytes) -> tuple[Endpoint, dict[str, Raw]]:
    """The request's fields. Gemini's get their usual spelling, and leave the envelope that `countTokens` allows."""
    fields = _fields_of(body)
    if endpoint.dialect != "gemini":
        return endpoint, fields
    usual = {key_in(fields, name): name for name in _GEMINI_FIELDS}
    fields = {usual.get(name, name): value for name, value in fields.items()}
    if endpoint.only_quotes and not endpoint.envelope and fields.get(_COUNTED_REQUEST, NULL) != NULL:
        return opened(endpoint._replace(envelope=_COUNTED_REQUEST), bytes(fields[_COUNTED_REQUEST]))
    return endpoint, fields


def history_elsewhere(fields: dict[str, Raw]) -> str | None:
    """Names what shows that the provider holds the request's history, if anything does."""
    with suppress(*UNREADABLE):
        if _REFERENCE.search(items := fields.get("input", NULL)) and answers_a_reference(msgspec.json.decode(items)):
            return "a call's item_reference"
    return next((name for name in _HISTORY_ELSEWHERE if fields.get(name, NULL) != NULL), None)


def _fields_of(body: bytes) -> dict[str, Raw]:
    try:
        return msgspec.json.decode(well_formed(body), type=dict[str, Raw])
    except UNREADABLE as error:
        raise ProxyError(400, f"The request's body is not a JSON object: {error}.") from None


def parse(
    endpoint: Endpoint,
    address: Address,
    headers: Mapping[str, str],
    fields: dict[str, Raw],
    fingerprinter: Fingerprinter,
) -> ModelRequest | None:
    """None if the fields hold no conversation."""
    array = fields.get(endpoint.array_field, NULL)
    if array == NULL or bytes(array)[:1] == _LONE_PROMPTS.get(endpoint.array_field):
        return None
    try:
        messages = msgspec.json.decode(array, type=list[Raw])
        fingerprints = fingerprinter(messages)
        system = fingerprinter([Raw(b'{"content":%b}' % bytes(fields.get(endpoint.system_field or "", NULL)))])
    except UNREADABLE as error:
        raise ProxyError(400, f"`{endpoint.array_field}` is not a list of messages: {error}.") from None
    leading = leading_of(fingerprints)
    fingerprints = fingerprints[len(leading) :]
    # Copies, so that a request that is remembered does not keep the agent's whole array alive.
    rest = {name: NULL if name == endpoint.array_field else value.copy() for name, value in fields.items()}
    client, window = headers.get("user-agent", ""), headers.get(AGENT_WINDOW_HEADER, "")
    agent_window = int(window) if re.fullmatch(r"[1-9][0-9]{3,11}", window) else None
    request = ModelRequest(
        endpoint, address, _name(headers), client, agent_window, rest, messages, fingerprints, system + leading
    )
    return request if fingerprints else None


def _name(headers: Mapping[str, str]) -> Name | None:
    for prefix, own, parent in _ID_HEADERS:
        if headers.get(own) and (not parent or headers.get(parent)):
            session_id, parent_id = (f"{prefix}-{_safe(headers.get(each, ''))}" for each in (own, parent))
            if own == "x-claude-code-agent-id":  # Unique only within its session.
                session_id = f"{parent_id}.{_safe(headers[own])}"
            return Name(session_id, parent_id if parent and parent_id != session_id else None)
    return None


def _safe(value: str) -> str:
    """The value itself if it can stand in a session id, and else its hash."""
    return value if re.fullmatch(r"[A-Za-z0-9_-]{1,40}", value) else sha256(value.encode()).hexdigest()[:32]
