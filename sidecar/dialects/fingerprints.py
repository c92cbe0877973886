"""Tells when two messages are the same message, however a host spells them."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile, takewhile
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from sidecar.dialects.content import TEXT_TYPES
from sidecar.dialects.markers import KEYS
from sidecar.dialects.spelling import spellings

TELLING_CHARS = 40
"""A shorter text, such as "Done.", may stand in two conversations by chance."""

_SORTED = msgspec.json.Encoder(order="sorted")
_CONTENT = ("content", "output")
_HOLDERS = {"tool_calls", "source", "parts"} | spellings("functionCall", "functionResponse", "inlineData", "fileData")
_SAYS_NOTHING: dict[str, Any] = {
    "type": "message",
    "is_error": False,
    "tool_calls": [],
    "annotations": [],
    "logprobs": [],
}


class Fingerprint(Struct, frozen=True, gc=False):
    """A message's identity: equal for all its spellings, wherever its cache markers are."""

    digest: int
    is_system: bool = False
    is_reply: bool = False


class Fingerprinter:
    """Fingerprints arrays. It remembers the spellings of the last call, and decodes only what is new."""

    def __init__(self) -> None:
        self._earlier: dict[int, Fingerprint] = {}
        self._current: dict[int, Fingerprint] = {}

    def __len__(self) -> int:
        return len(self._current)

    def next_call(self) -> None:
        self._earlier, self._current = self._current, {}

    def __call__(self, messages: Iterable[Raw]) -> list[Fingerprint]:
        fingerprints = []
        for raw in messages:
            spelling = len(raw) << 32 | crc32(raw)
            found = self._current[spelling] = (
                self._earlier.get(spelling) or self._current.get(spelling) or fingerprint_of(raw)
            )
            fingerprints.append(found)
        return fingerprints


def fingerprint_of(raw: Raw) -> Fingerprint:
    try:
        message = _plain(msgspec.json.decode(raw))
    except (msgspec.DecodeError, UnicodeError):
        message = None
    if not isinstance(message, dict):
        return Fingerprint(hash(bytes(raw)))  # Matches nothing that is stored, and is refused as a new message.
    role, kind = message.get("role"), str(message.get("type"))
    is_reply = role in ("assistant", "model") or kind == "reasoning" or kind.endswith("_call")
    return Fingerprint(hash(_SORTED.encode(message)), role in ("system", "developer"), is_reply)


def canonical(raw: Raw) -> bytes:
    """The one spelling that all spellings of a message, or of a system text, come to."""
    return _SORTED.encode(_plain_content(msgspec.json.decode(raw)))


def common_prefix(one: list[Fingerprint], other: list[Fingerprint]) -> int:
    """How many messages the two start with."""
    shortest = min(len(one), len(other))
    if one[:shortest] == other[:shortest]:
        return shortest
    return next(index for index in range(shortest) if one[index] != other[index])


def rounds_in(fingerprints: list[Fingerprint]) -> int:
    """How many replies there are, where one may span several messages."""
    return sum(each.is_reply and not (at and fingerprints[at - 1].is_reply) for at, each in enumerate(fingerprints))


def past_greeting(fingerprints: Sequence[Fingerprint]) -> list[Fingerprint]:
    """Without the replies before the first prompt, which a host writes into every conversation."""
    return list(dropwhile(lambda each: each.is_reply, fingerprints))


def _plain(value: Any) -> Any:
    """Leaves out markers and members that say nothing. A call's arguments are the model's, and stay as they are."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not isinstance(value, dict):
        return value
    members = (
        (key, _plain_content(each) if key in _CONTENT or key in _HOLDERS else each)
        for key, each in value.items()
        if key not in KEYS
    )
    return {
        key: each
        for key, each in members
        if each is not None and each != _SAYS_NOTHING.get(key) and not (key in _CONTENT and each in ("", []))
    }


def _plain_content(content: Any) -> Any:
    match content := _plain(content):
        case [{"type": kind, "text": str(text), **rest}] if kind in TEXT_TYPES and not rest:
            return text
    return content


def leading_of(fingerprints: Sequence[Fingerprint]) -> list[Fingerprint]:
    return list(takewhile(lambda each: each.is_system, fingerprints))
