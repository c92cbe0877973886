"""The `sidecar://` documents that a person reads in an editor: their addresses, pages of items, and the request."""

import re
import sys
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import msgspec

from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.engine.repair import repair
from sidecar.engine.request_stats import head_kind
from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.items import Entry
from sidecar.history.state import NULL, Session
from sidecar.recall import markdown, transcript
from sidecar.storage.store import Store

# The session's id is in the path, because editors lower-case the authority.
_URI = re.compile(
    r"sidecar://session/(?P<session>[A-Za-z0-9][A-Za-z0-9._-]{0,127})/"
    r"(?P<name>index|latest|request|(?:segment|item|before)/[0-9]{1,16}|items/[0-9]{1,16}-[0-9]{1,16})\.md(?:[?#].*)?"
)
# At four bytes a character and inside the longest fence, this much still fits.
_EXCERPT_CHARS = 100_000
_PAGE_ITEMS = 200
_NOTES = {"trimmed": "shortened", "cleared": "replaced by a stub"}


class Address(NamedTuple):
    """A document: the first word of its name, and the numbers that follow."""

    session_id: str
    kind: str
    numbers: tuple[int, ...] = ()

    @property
    def uri(self) -> str:
        name = "/".join(filter(None, [self.kind, "-".join(map(str, self.numbers))]))
        return f"sidecar://session/{self.session_id}/{name}.md"


def parse_uri(uri: str) -> Address:
    match = _URI.fullmatch(uri)
    if match is None:
        forms = "index, latest, request, segment/<number>, item/<id>, before/<id> or items/<from>-<to>"
        raise Refusal("invalidParams", f"A document's URI is sidecar://session/<id>/, {forms}, and .md.", field="uri")
    kind, *numbers = re.split("[/-]", match["name"])
    return Address(match["session"], kind, tuple(map(int, numbers)))


def items_document(store: Store, session: Session, first: int, last: int) -> str:
    """Renders a range of items. It stops before the first that does not fit, and names the document that follows."""
    ids = ranges.clipped(session.history.branch, first, last)
    blocks = _blocks(session, transcript.entries(store, session, ids))
    rest = ranges.clipped(ids, max(blocks, default=0) + 1, last)
    note = rest and f"This document stops at 512 KB. The next is <{_items_uri(session, rest[0][0], last)}>."
    return _page(session, blocks, note or "")


def page_before(store: Store, session: Session, item_id: int = sys.maxsize) -> str:
    originals = store.originals(ranges.clipped(session.history.branch, 0, item_id - 1), newest_first=True)
    entries = (entry_of(each.event, parser(session.dialect)) for each in islice(originals, _PAGE_ITEMS))
    return _page(session, _blocks(session, entries))


def item_document(store: Store, session: Session, item_id: int) -> str:
    entries = transcript.entries(store, session, ranges.clipped(session.history.branch, item_id, item_id))
    return _page(session, {entry.id: markdown.item_block(entry) for entry in entries})


def request_document(draft: Draft) -> str:
    """Renders what the model sees. It changes the draft, which the caller throws away."""
    repair(draft)
    session, history, frame = draft.session, draft.history, draft.session.frame
    parts = [
        f"# What the model sees\n\n- Session: `{session.id}`\n- Tokens: {draft.predicted:,} of {session.budget:,}\n\n"
    ]
    if frame.system != NULL:
        text = draft.dialect.system_text(msgspec.json.decode(frame.system))
        parts.append(f"## System text\n\n{markdown.fenced(text)}\n\n")
    if frame.tools != NULL and (tools := msgspec.json.decode(frame.tools)):
        definitions = (markdown.fenced(markdown.as_lines(markdown.flattened(tool))) for tool in tools)
        parts.append("\n\n".join([f"## Tools ({len(tools)})", *definitions, ""]))
    for entry in history.messages:
        if entry.id > 0:
            parts.append(markdown.item_block(entry, note=_NOTES.get(entry.form, "")))
        else:
            parts.append(markdown.section(f"## {_own_title(entry)}", entry))
    return "".join([*parts, markdown.closing("End of the request.")])


def _own_title(entry: Entry) -> str:
    if entry.form == "head":
        return "Summary" if head_kind(entry) == "summary" else "Kept word for word"
    return "Instructions that still apply" if entry.sources else "Added to keep the request valid"


def _blocks(session: Session, entries: Iterable[Entry]) -> dict[int, str]:
    """Renders entries, by id, until one does not fit."""
    blocks, room = {}, markdown.ROOM
    for entry in entries:
        block = markdown.item_block(entry)
        if len(markdown.encoded(block)) > markdown.ROOM:
            heading_end = block.index("\n\n", block.index("## Item "))
            whole = Address(session.id, "item", (entry.id,)).uri
            excerpt = markdown.fenced(markdown.shortened(block[heading_end + 2 :], _EXCERPT_CHARS))
            block = f"{block[:heading_end]}\n\nToo long to show here. All of it: <{whole}>\n\n{excerpt}\n\n"
        room -= len(markdown.encoded(block))
        if room < 0:
            break
        blocks[entry.id] = block
    return blocks


def _page(session: Session, blocks: dict[int, str], note: str = "") -> str:
    """Puts items between links to their neighbours. The first five lines are ours, since Vim reads modelines there."""
    if not blocks:
        return f"# No items\n\n- Session: `{session.id}`\n" + markdown.closing("This branch has no such items.")
    branch, first, last = session.history.branch, min(blocks), max(blocks)
    head = f"# Items {first}-{last}\n\n- Session: `{session.id}`\n- Messages: {len(blocks)}\n"
    if ranges.clipped(branch, 0, first - 1):
        head += f"- Earlier: <{Address(session.id, 'before', (first,)).uri}>\n"
    later = list(islice(ranges.ids(ranges.clipped(branch, last + 1, sys.maxsize)), _PAGE_ITEMS))
    link = f"- Later: <{_items_uri(session, later[0], later[-1])}>" if later else ""
    if dropped := ranges.clipped(session.history.dropped, first, last):
        note += f" Dropped by the host, and hidden from the model: {markdown.listed(dropped)}."
    body = "".join(blocks[item_id] for item_id in sorted(blocks))
    return f"{head}\n{body}{link}" + markdown.closing(note.strip() or "End of the page.")


def _items_uri(session: Session, first: int, last: int) -> str:
    return Address(session.id, "items", (first, last)).uri
