"""The `sidecar://` documents that a person reads in an editor: their addresses, and a range of items as one."""

import re
from typing import NamedTuple

from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.state import Session
from sidecar.recall import markdown, transcript
from sidecar.storage.store import Store

# The session's id is in the path, because editors lower-case the authority.
_URI = re.compile(
    r"sidecar://session/(?P<session>[A-Za-z0-9][A-Za-z0-9._-]{0,127})/"
    r"(?:index|segment/(?P<segment>[0-9]{1,16})|items/(?P<first>[0-9]{1,16})-(?P<last>[0-9]{1,16}))\.md(?:[?#].*)?"
)
# At four bytes a character and inside the longest fence, this much still fits.
_EXCERPT_CHARS = 100_000


class Address(NamedTuple):
    """A segment, an inclusive range of items or, with neither, the index."""

    session_id: str
    segment: int | None = None
    items: tuple[int, int] | None = None


def parse_uri(uri: str) -> Address:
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


def items_document(store: Store, session: Session, first: int, last: int) -> str:
    """Renders a range of items. It stops before the first that does not fit, and names the document that follows."""
    ids = ranges.clipped(session.history.branch, first, last)
    blocks, room = [], markdown.ROOM
    notes = [] if ids else ["This branch has no such items."]
    for entry in transcript.entries(store, session, ids):
        block = markdown.item_block(entry)
        if len(markdown.encoded(block)) > markdown.ROOM:
            heading, _, rest = block.partition("\n\n")
            block = f"{heading}\n\nToo long to show whole; transcript/read returns it in full.\n\n"
            block += markdown.fenced(markdown.shortened(rest, _EXCERPT_CHARS)) + "\n\n"
        room -= len(markdown.encoded(block))
        if room < 0:
            notes.append(f"This document stops at 512 KB. The next is <{items_uri(session.id, entry.id, last)}>.")
            break
        blocks.append(block)
    if dropped := ranges.clipped(session.history.dropped, first, last):
        notes.append(f"Dropped by the host, and hidden from the model: {markdown.listed(dropped)}.")
    # Five lines of our own come first, as they come last: Vim reads modelines there too.
    head = f"# Items {first}-{last}\n\n- Session: `{session.id}`\n- Messages: {ranges.size(ids)}\n\n"
    return "".join([head, *blocks, markdown.closing(" ".join(notes) or "End of the range.")])
