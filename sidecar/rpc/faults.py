"""Messages that are refused before any handler sees them."""

import re
from contextlib import suppress

import msgspec

from sidecar_protocol.errors import CODES, ErrorData, Reason

Id = int | float | str

EDGE_BYTES = 1024
"""How much of each end of an unreadable message is searched for its id."""

_ID = rb'"id"\s*+:\s*+(-?\d++|"(?:[^"\\]|\\.)*")\s*+'
_SCALAR_MEMBER = rb'\s*+"\w++"\s*+:\s*+(?:"(?:[^"\\]|\\.)*"|[\w.+-]++)\s*+'
_LEADING_ID = re.compile(rb"\s*+\{(?:%b,)*?\s*+%b(?:[,}]|$)" % (_SCALAR_MEMBER, _ID))
_TRAILING_ID = re.compile(rb"%b(?:,%b)*\}\s*+$" % (_ID, _SCALAR_MEMBER))


class Fault(Exception):
    """Becomes one error reply for each of `ids`, or one with a null id if there is none."""

    def __init__(
        self, message: str, *, reason: Reason = "invalidParams", code: int | None = None, ids: tuple[Id, ...] = ()
    ) -> None:
        super().__init__(message)
        self.data = ErrorData(reason=reason)
        self.code = code or CODES[reason]
        self.ids = ids


def salvage_id(start: bytes | bytearray, end: bytes | bytearray) -> tuple[Id, ...]:
    """The id of a message that cannot be decoded. Only `params` is long, so the id is near one of the ends."""
    if found := _LEADING_ID.match(start[:EDGE_BYTES]) or _TRAILING_ID.search(end[-EDGE_BYTES:]):
        with suppress(msgspec.DecodeError, UnicodeError):
            return (msgspec.json.decode(found[1]),)
    return ()
