"""`sidecar://` addresses. The session's id is in the path, because editors lower-case the authority."""

import re
from typing import NamedTuple

from sidecar.errors import Refusal

_URI = re.compile(
    r"sidecar://session/(?P<session>[A-Za-z0-9][A-Za-z0-9._-]{0,127})/"
    r"(?:index|segment/(?P<segment>[0-9]{1,16})|items/(?P<first>[0-9]{1,16})-(?P<last>[0-9]{1,16}))\.md(?:[?#].*)?"
)


class Address(NamedTuple):
    """A segment, an inclusive range of items or, with neither, the index."""

    session_id: str
    segment: int | None = None
    items: tuple[int, int] | None = None


def parse(uri: str) -> Address:
    match = _URI.fullmatch(uri)
    if match is None:
        forms = "index.md, segment/<number>.md or items/<from>-<to>.md"
        raise Refusal("invalidParams", f"A document's URI is sidecar://session/<id>/ and then {forms}.", field="uri")
    segment = int(match["segment"]) if match["segment"] else None
    items = (int(match["first"]), int(match["last"])) if match["first"] else None
    return Address(match["session"], segment, items)


def segment_uri(session_id: str, number: int) -> str:
    return f"sidecar://session/{session_id}/segment/{number}.md"


def items_uri(session_id: str, first: int, last: int) -> str:
    return f"sidecar://session/{session_id}/items/{first}-{last}.md"
