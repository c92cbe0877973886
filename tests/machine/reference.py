"""What the conversation is, by the host's own account, and an independent count. Nothing here imports `sidecar`."""

import json
from dataclasses import dataclass, replace

from tests.support.core import vocabulary

_TEXT_KEYS = ("content", "text", "output", "arguments", "name", "thinking", "reasoning_content")
_LEAST_IMAGE = 9


@dataclass(frozen=True)
class Said:
    """`role` is `task`, `steer`, `system`, `declaration` or `other`. `words` are what must reach the model."""

    id: int
    message: dict
    role: str = "other"
    words: str = ""


@dataclass(frozen=True)
class Conversation:
    """A value, so that going back is picking an older one. `excused` steers met a window too small for them."""

    said: tuple[Said, ...] = ()
    dropped: frozenset[int] = frozenset()
    pins: tuple[tuple[int | None, str], ...] = ()
    excused: frozenset[int] = frozenset()

    def with_(self, **changes):
        return replace(self, **changes)

    def of_role(self, *roles):
        return [each for each in self.said if each.role in roles and each.id not in self.dropped]

    @property
    def turns(self):
        return [each for each in self.said if each.role == "task"]

    @property
    def task(self):
        return next((each for each in self.turns[-1:] if each.id not in self.dropped), None)

    @property
    def steers(self):
        return [each for each in self.of_role("steer") if self.task and each.id > self.task.id]


def tokens_of(text):
    return len(vocabulary().encode_ordinary(text))


def request_tokens(messages, system=None, tools=None):
    """What a provider would count: three tokens a message, and all the text."""
    frame = _tokens(system, "content") + (tokens_of(_compact(tools)) if tools else 0)
    return frame + sum(3 + _tokens(message, "") for message in messages)


def _tokens(value, key):
    if key in ("input", "args"):
        return tokens_of(_compact(value))
    if isinstance(value, list):
        return sum(_tokens(each, key) for each in value)
    if isinstance(value, dict):
        is_image = "image" in value.get("type", value.get("mimeType", ""))
        return _LEAST_IMAGE if is_image else sum(_tokens(each, name) for name, each in value.items())
    return tokens_of(value) if isinstance(value, str) and key in _TEXT_KEYS else 0


def _compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
