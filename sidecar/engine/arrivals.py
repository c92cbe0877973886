"""Reads a message as it arrives from a host."""

from typing import NamedTuple

import msgspec
from msgspec import Raw

from sidecar.dialects.interface import Dialect, Json
from sidecar.dialects.registry import checked
from sidecar.errors import Refusal
from sidecar.history.items import Item


class Arrival(NamedTuple):
    """A message as it is stored, decoded, and in parts."""

    raw: Raw
    message: Json
    items: tuple[Item, ...]


def accepted(dialect: Dialect, given: Raw, index: int) -> Arrival:
    """Refuses a message that is not of this dialect."""
    try:
        raw = Raw(msgspec.json.format(given, indent=-1))
        message = checked(dialect, msgspec.json.decode(raw), index)
    except msgspec.DecodeError as error:
        raise Refusal("invalidParams", f"Message {index} cannot be read: {error}.", index=index) from None
    return Arrival(raw, message, dialect.parse(message))
