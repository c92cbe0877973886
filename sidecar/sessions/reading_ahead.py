"""Reads a session's next long append on another core. Counting its tokens is a third of an import."""

from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec import Raw

from sidecar.dialects.registry import dialect_named
from sidecar.engine.arrivals import ReadAhead, is_worth_reading_ahead, read_ahead
from sidecar.sessions.stored import Stored
from sidecar.sessions.surroundings import Surroundings

_MOST_AT_ONCE = 4  # Each holds its messages decoded until it is stored.


class Reader:
    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._under_way = 0

    @contextmanager
    def reading(self, stored: Stored | None, messages: Sequence[Raw]) -> Iterator[Awaitable[ReadAhead | None] | None]:
        """Gives None where it would not pay."""
        if stored is None or self._under_way >= _MOST_AT_ONCE or not is_worth_reading_ahead(messages):
            yield None
            return
        dialect, count = dialect_named(stored.session.dialect), self._surroundings.vocabulary.counter
        self._under_way += 1
        try:
            yield self._surroundings.in_thread(partial(read_ahead, dialect, messages, count))
        finally:
            self._under_way -= 1
