"""Strikes each sentence of a summary that has a name or a figure which no source has."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from sidecar.compaction.answer import Rejection
from sidecar.compaction.claims import Finder, claims_in, key_of
from sidecar.compaction.selection import split_line
from sidecar.compaction.summary import SummaryInput
from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar_protocol.common import IdRanges

COUNT = re.compile(
    r"(?<![\w.,#=$-])(?P<number>\d{1,6}) (?:(?:earlier|more|other|source|tool|user|shell) )?(?P<noun>[a-z]{2,20}s)\b"
)
# What a reader of the conversation can count for itself.
_UNITS = frozenset(
    {"answers", "calls", "commands", "edits", "exchanges", "files", "items", "messages", "modules", "questions"}
    | {"reads", "replies", "results", "rounds", "steps", "times", "turns"}
)

_MARKER = re.compile(r"[\s>]*+(?:(?:[-*+•]|#{1,6}+|\[[ xX]\])\s++|\**+\(?\d{1,3}+(?:[.)]\**+\s++|、))*")
_FENCE = re.compile(r"\s*+(?:```|~~~)[\w+-]*+\s*+")
_CODE = re.compile(r"`([^`]++)`")
_ID_LIST = r"\d{1,9}+(?>(?:(?:[-–]|,\ ?|,?\ (?:and|to)\ )\#?\d{1,9}+){0,20})(?![\w%]|\.\d)"
_ITEM_REFERENCE = re.compile(
    rf"\b(?:items?|messages?)\ (?:ids?\ )?\#?{_ID_LIST} | (?<!\w)\[\#?{_ID_LIST}\]", re.X | re.I
)

# With more than this gone, what is left may mislead by what it omits.
_MOST_STRUCK = 1 / 3
_NAMES_IN_ADVICE = 5


class Counts(NamedTuple):
    """Counts that a model made ("read 30 files"), and those that it copied ("15 retries") and must source."""

    own: frozenset[str] = frozenset()
    copied: frozenset[str] = frozenset()


def counts_in(text: str, sources: Iterable[str], items: int) -> Counts:
    """Sorts a text's counts. Where a source counts the same things, the number is taken to be copied."""
    found = list(COUNT.finditer(text))
    if not found:
        return Counts()
    same_things = re.compile(r"\d ({})\b".format("|".join({each["noun"] for each in found})))
    counted = {noun for source in sources for noun in same_things.findall(source)}
    return Counts(
        own=frozenset(each[0] for each in found if each["noun"] in _UNITS - counted and int(each["number"]) <= items),
        copied=frozenset(each[0] for each in found if each["noun"] in counted - _UNITS),
    )


class Sentence(Struct, frozen=True):
    """A sentence, with the space that follows it, and the names and figures that it asserts."""

    text: str
    claims: tuple[str, ...]


class Line(Struct, frozen=True):
    """A line of Markdown. `marker` is the indent and the bullet, list number or heading sign."""

    marker: str
    sentences: tuple[Sentence, ...] = ()

    @property
    def text(self) -> str:
        return (self.marker + "".join(each.text for each in self.sentences)).rstrip()


def lines_of(text: str, item_ids: IdRanges, counts: Counts) -> list[Line]:
    """Parses a summary into sentences and their claims. A reference to one of `item_ids` is no claim."""
    lines = []
    for line in text.split("\n"):
        marker = _FENCE.fullmatch(line) or _MARKER.match(line)
        start = marker.end() if marker else 0
        sentences = (Sentence(each, tuple(_claims(each, item_ids, counts))) for each in split_line(line[start:]))
        lines.append(Line(line[:start], tuple(sentences)))
    return lines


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


class Checked(Struct, frozen=True):
    """A summary after the check. `support` gives the items that have each claim, by its key."""

    lines: tuple[Line, ...]
    struck: tuple[Sentence, ...]
    support: Mapping[str, Sequence[int]]

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines).strip()

    @property
    def unknown(self) -> list[str]:
        claims = (claim for sentence in self.struck for claim in sentence.claims)
        return list(dict.fromkeys(claim for claim in claims if key_of(claim) not in self.support))

    @property
    def rejection(self) -> Rejection | None:
        gone = sum(len(sentence.text) for sentence in self.struck)
        if gone <= _MOST_STRUCK * (gone + len(self.text)):
            return None
        names = ", ".join(name[:40] for name in self.unknown[:_NAMES_IN_ADVICE])
        return Rejection(
            "the fact check found names or figures that are in no source", f"These are not in the conversation: {names}"
        )


def check_facts(text: str, summary_input: SummaryInput) -> Checked:
    summaries = (*summary_input.context, *summary_input.covered)
    item_ids = ranges.union(
        ranges.of(entry.id for entry in summary_input.entries), *(each.source_ids for each in summaries)
    )
    said = (each for entry in summary_input.entries for each in _texts(entry))
    # One message can hold several calls, and the ids count what earlier summaries cover.
    items = sum(len(entry.calls) for entry in summary_input.entries) + ranges.size(item_ids)
    lines = lines_of(text, item_ids, counts_in(text, said, items))
    support = _support(
        {key_of(claim) for line in lines for each in line.sentences for claim in each.claims}, summary_input
    )
    kept: list[Line] = []
    struck: list[Sentence] = []
    for line in lines:
        sound: list[Sentence] = []
        for sentence in line.sentences:
            (sound if all(key_of(claim) in support for claim in sentence.claims) else struck).append(sentence)
        if sound or not line.sentences:
            kept.append(Line(line.marker, tuple(sound)))
    return Checked(tuple(kept), tuple(struck), support)


def _support(keys: set[str], summary_input: SummaryInput) -> dict[str, list[int]]:
    support: dict[str, list[int]] = {}
    if not keys:
        return support
    finder = Finder(keys)
    for entry in summary_input.entries:
        for key in finder.keys_in("\n".join(_texts(entry))):
            support.setdefault(key, []).extend([entry.id] if entry.id > 0 else [])
    summaries = (each.text for each in (*summary_input.covered, *summary_input.context))
    for text in (*summaries, summary_input.instructions or "", *summary_input.also_known):
        if len(support) == len(keys):
            break
        for key in finder.keys_in(text):
            support.setdefault(key, [])
    return support


def _texts(entry: Entry) -> Iterator[str]:
    for item in entry.items:
        yield item.words
        yield from (f"{call.name} {call.id}" for call in item.calls)
