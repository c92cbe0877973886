"""Reading the messages of an append, which needs no session. A long one can be read while the one before is stored."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw

from sidecar import json_text
from sidecar.dialects.interface import Dialect, Json
from sidecar.dialects.registry import checked
from sidecar.errors import Refusal
from sidecar.history.items import Item
from sidecar.tokens.counter import Counter

# Fewer messages are read too quickly to gain, and more bytes are not worth holding decoded.
_LEAST_MESSAGES, _MOST_BYTES = 50, 4_000_000


class Arrival(NamedTuple):
    """A message as it is stored, decoded, and in parts."""

    raw: Raw
    message: Json
    items: tuple[Item, ...]


class ReadAhead(NamedTuple):
    """`count` knows the texts of these arrivals."""

    dialect: Dialect
    arrivals: Sequence[Arrival]
    count: Counter


def accepted(dialect: Dialect, given: Raw, index: int) -> Arrival:
    """Refuses a message that is not of this dialect."""
    try:
        raw = json_text.on_one_line(given)
        message = checked(dialect, json_text.decode(raw), index)
    except msgspec.DecodeError as error:
        raise Refusal("invalidParams", f"Message {index} cannot be read: {error}.", index=index) from None
    return Arrival(raw, message, dialect.parse(message))


def is_worth_reading_ahead(messages: Sequence[Raw]) -> bool:
    return len(messages) >= _LEAST_MESSAGES and sum(map(len, messages)) <= _MOST_BYTES


def read_ahead(dialect: Dialect, messages: Sequence[Raw], count: Counter) -> ReadAhead | None:
    """None if a message is bad, which the append will say in its turn."""
    try:
        arrivals = [accepted(dialect, given, index) for index, given in enumerate(messages)]
    except Refusal:
        return None
    items = [item for arrival in arrivals for item in arrival.items]
    texts = [item.text for item in items] + [call.arguments for item in items for call in item.calls]
    return ReadAhead(dialect, arrivals, count.knowing(texts))
