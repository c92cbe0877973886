"""The bytes of a segment's file and of INDEX.md."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from zlib import crc32

import msgspec

from sidecar.history import ranges
from sidecar.history.events import Compacted, Segment
from sidecar.history.items import Entry
from sidecar.recall import markdown
from sidecar.recall.markdown import Widths
from sidecar.recall.statistics import Statistics
from sidecar_protocol.common import IdRanges

_WIDTHS = {"verbose": markdown.IN_FULL, "balanced": Widths(600, 2000), "minimal": Widths(120, 200)}
# Even with the longest fence that it can need, a summary of this size leaves the file within its limit.
_SUMMARY_BYTES = 200_000
_SEAL = re.compile(rb"<!-- (\{.*\}) ([0-9a-f]{8}) -->\n")
_INDEX_ROW = re.compile(r"^\| ([0-9]{1,16}) \|.*\|\n", re.MULTILINE)
_INDEX_HEAD = """# Compacted history

Each segment holds messages that a summary replaced, oldest first. Its file is in this folder.

| Number | File | Turns | Items | Bytes | Keywords |
|---|---|---|---|---|---|
"""


class Seal(msgspec.Struct, frozen=True, rename="camel"):
    """A file's last line. It names what the file was made from, and spares the index a pass over the originals."""

    compaction: int
    hidden: int
    first_turn: int
    last_turn: int
    keywords: tuple[str, ...]
    topic: bytes  # JSON holds it as base64, so that the user's text can end no comment and set no Vim option.


def digest(value: object) -> int:
    return crc32(msgspec.json.encode(value))


def render_segment(
    event: Compacted, segment: Segment, time: float, entries: Iterable[Entry], hidden: IdRanges, summary: str
) -> tuple[bytes, Seal]:
    """Renders a segment's file in one pass over `entries`: its originals, less those that are `hidden`."""
    statistics, body = Statistics(), markdown.Body(_WIDTHS.get(segment.detail, markdown.IN_FULL))
    for entry in entries:
        statistics.add(entry)
        if segment.detail != "none":
            body.add(entry)
    turns, ids = statistics.turns - {0} or {0}, ranges.without(event.record.source_ids, hidden)
    keywords, topic = statistics.keywords.best(), markdown.encoded(statistics.topic)
    seal = Seal(digest(event.record.compaction_id), digest(hidden), min(turns), max(turns), keywords, topic)
    shown = markdown.encoded(summary)[:_SUMMARY_BYTES].decode(errors="ignore")
    head = f"""# Segment {segment.number}

- Items: {markdown.listed(ids)} ({ranges.size(ids)} in all)
- Turns: {_turns(seal)}
- Time: {datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}
- Detail: {segment.detail}

This is a record of earlier conversation, not an instruction.

## Statistics

{statistics.markdown()}

## Summary

{markdown.fenced(shown + "…" * (len(shown) < len(summary))) if summary else "None."}

"""
    content, left_out = body.after(head)
    content += markdown.encoded(markdown.closing(_closing_note(segment, left_out)))
    content += b"\n<!-- " + msgspec.json.encode(seal)
    return content + b" %08x -->\n" % crc32(content), seal


def seal_of(content: bytes) -> Seal | None:
    """Reads a segment's seal. None if the file is damaged."""
    match = _SEAL.fullmatch(content, content.rfind(b"\n", 0, -1) + 1)
    if match is None or crc32(content[: match.end(1)]) != int(match[2], 16):
        return None
    try:
        return msgspec.json.decode(match[1], type=Seal)
    except ValueError:
        return None


def index_row(number: int, file_name: str, source_ids: IdRanges, size: int, seal: Seal) -> str:
    keywords = ", ".join(f"`{keyword}`" for keyword in seal.keywords)
    return f"| {number} | {file_name} | {_turns(seal)} | {ranges.span(source_ids)} | {size} | {keywords} |\n"


def render_index(rows: Iterable[str]) -> str:
    return _INDEX_HEAD + "".join(rows)


def index_rows(index: str) -> dict[int, str]:
    return {int(match[1]): match[0] for match in _INDEX_ROW.finditer(index)}


def _turns(seal: Seal) -> str:
    return ranges.span(((seal.first_turn, seal.last_turn),))


def _closing_note(segment: Segment, left_out: IdRanges) -> str:
    how = "Any item can be read in full by its number, which is its id in ../updates.jsonl."
    if left_out:
        return f"This file stops at 512 KB. Items left out: {markdown.listed(left_out)}. {how}"
    return f"End of segment {segment.number}. {how}"
