"""A range of items as a `sidecar://` document, for a person to read in an editor."""

from sidecar.history import ranges
from sidecar.history.state import Session
from sidecar.recall import markdown, transcript, uris
from sidecar.storage.store import Store

# At four bytes a character and inside the longest fence, this much still fits.
_EXCERPT_CHARS = 100_000


def items_document(store: Store, session: Session, first: int, last: int) -> str:
    """Stops before the first item that does not fit, and names the document that starts with it."""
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
            notes.append(f"This document stops at 512 KB. The next is <{uris.items_uri(session.id, entry.id, last)}>.")
            break
        blocks.append(block)
    if dropped := ranges.clipped(session.history.dropped, first, last):
        notes.append(f"Dropped by the host, and hidden from the model: {markdown.listed(dropped)}.")
    # Five lines of our own come first, as they come last: Vim reads modelines there too.
    head = f"# Items {first}-{last}\n\n- Session: `{session.id}`\n- Messages: {ranges.size(ids)}\n\n"
    return "".join([head, *blocks, markdown.closing(" ".join(notes) or "End of the range.")])
