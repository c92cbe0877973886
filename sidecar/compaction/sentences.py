"""A summary's Markdown as sentences, each with the names and figures that it asserts."""

import re
from collections.abc import Iterator

from msgspec import Struct

from sidecar.compaction.claims import claims_in
from sidecar.compaction.counts import COUNT, Counts
from sidecar.history import ranges
from sidecar_protocol.common import IdRanges

_MARKER = re.compile(r"[\s>]*+(?:(?:[-*+•]|#{1,6}+|\[[ xX]\])\s++|\**+\(?\d{1,3}+(?:[.)]\**+\s++|、))*")
_FENCE = re.compile(r"\s*+(?:```|~~~)[\w+-]*+\s*+")
_CODE = re.compile(r"`([^`]++)`")
# A full stop after a lone letter ends an abbreviation.
_CODE_OR_END = re.compile(r"`[^`]++`|(?P<end>(?:(?<!\.\w)\.|[!?])[*\"'”)]*+\s++|[。！？]\s*+)")
_ID_LIST = r"\d{1,9}+(?>(?:(?:[-–]|,\ ?|,?\ (?:and|to)\ )\#?\d{1,9}+){0,20})(?![\w%]|\.\d)"
_ITEM_REFERENCE = re.compile(
    rf"\b(?:items?|messages?)\ (?:ids?\ )?\#?{_ID_LIST} | (?<!\w)\[\#?{_ID_LIST}\]", re.X | re.I
)


class Sentence(Struct, frozen=True):
    """`text` keeps the space that follows it."""

    text: str
    claims: tuple[str, ...]


class Line(Struct, frozen=True):
    """`marker` is the indent and the bullet, list number or heading sign."""

    marker: str
    sentences: tuple[Sentence, ...] = ()

    @property
    def text(self) -> str:
        return (self.marker + "".join(each.text for each in self.sentences)).rstrip()


def lines_of(text: str, item_ids: IdRanges, counts: Counts) -> list[Line]:
    """A reference to one of `item_ids` is no claim."""
    lines = []
    for line in text.split("\n"):
        marker = _FENCE.fullmatch(line) or _MARKER.match(line)
        start = marker.end() if marker else 0
        sentences = (Sentence(each, tuple(_claims(each, item_ids, counts))) for each in _split(line[start:]))
        lines.append(Line(line[:start], tuple(sentences)))
    return lines


def _split(line: str) -> Iterator[str]:
    start = 0
    for found in _CODE_OR_END.finditer(line):
        if found["end"]:
            yield line[start : found.end()]
            start = found.end()
    if start < len(line):
        yield line[start:]


def _claims(sentence: str, item_ids: IdRanges, counts: Counts) -> Iterator[str]:
    def unless_ours(reference: re.Match[str]) -> str:
        ours = all(ranges.holds(item_ids, int(number)) for number in re.findall(r"\d+", reference[0]))
        return " " if ours else reference[0]

    for index, part in enumerate(_CODE.split(sentence)):
        if index % 2:
            yield from claims_in(part, code=True)
        else:
            yield from (count["number"] for count in COUNT.finditer(part) if count[0] in counts.copied)
            asserted = COUNT.sub(lambda count: " " if count[0] in counts.own else count[0], part)
            yield from claims_in(_ITEM_REFERENCE.sub(unless_ours, asserted), code=False)
