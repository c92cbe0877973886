"""What a run of requests would cost, given a provider that caches their common prefix."""

from collections import Counter
from typing import Any

import msgspec

from sidecar.dialects.markers import without_markers
from sidecar_protocol import PrepareResult

# Relative to an uncached token. These are Anthropic's rates for its five-minute cache.
CACHE_READ, CACHE_WRITE = 0.1, 1.25


class Tally:
    def __init__(self) -> None:
        self.requests = self.sent = self.cached = self.largest = 0
        self.rewrites: Counter[str] = Counter()
        self.is_estimated = False
        self._previous: PrepareResult | None = None

    def add(self, request: PrepareResult, fixed: int) -> None:
        """`fixed` is the tokens of the tools and the system text, which come before the messages."""
        used = request.usage.used
        self.requests += 1
        self.sent += used
        self.largest = max(self.largest, used)
        self.is_estimated |= request.usage.estimated
        if previous := self._previous:
            kept = previous.usage.used
            if request.rewrite:
                self.rewrites[request.rewrite.reason] += 1
                kept = fixed + round((kept - fixed) * _shared_share(previous.messages, request.messages))
            self.cached += min(kept, used)
        self._previous = request

    def cost(self, read: float, write: float) -> float:
        """In uncached input tokens."""
        return read * self.cached + write * (self.sent - self.cached)


def _shared_share(before: list[Any], after: list[Any]) -> float:
    """How much of `before`, by bytes, is how `after` starts."""
    sizes, shared = [len(msgspec.json.encode(message)) for message in before], 0
    for size, old, new in zip(sizes, before, after, strict=False):
        if _bare(old) != _bare(new):
            break
        shared += size
    return shared / max(sum(sizes), 1)


def _bare(message: Any) -> Any:
    """To carry a cache marker, a string becomes a list of one part."""
    content = message.get("content")
    return without_markers(
        message | {"content": [{"type": "text", "text": content}]} if type(content) is str else message
    )
