"""Checks a summary against its sources: marks a figure that none has, and strikes a sentence with such a name."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecar.compaction.answer import Rejection
from sidecar.compaction.claims import Finder, claims_in, is_figure, key_of
from sidecar.compaction.selection import split_line
from sidecar.compaction.summary import SummaryInput
from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar_protocol.common import IdRanges

_COUNT = re.compile(r"(?<![\w.,#=$-])(?P<number>\d{1,6}) (?P<noun>[a-z]{2,20}s)\b")
# What a reader of the conversation can count for itself.
_UNITS = frozenset({"calls", "commands", "edits", "files", "items", "messages", "rounds", "steps", "times", "turns"})
_UNVERIFIED = re.compile(r" ?\[unverified: ([^\]\n]{1,200}+)\]")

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


def _copied_counts(text: str, sources: Iterable[str]) -> frozenset[str]:
    """Finds the counts ("15 retries") of things that a source counts too. However small, they need a source."""
    found = [each for each in _COUNT.finditer(text) if each["noun"] not in _UNITS]
    if not found:
        return frozenset()
    same_things = re.compile(r"\d ({})\b".format("|".join({each["noun"] for each in found})))
    counted = {noun for source in sources for noun in same_things.findall(source)}
    return frozenset(each[0] for each in found if each["noun"] in counted)


class Sentence(Struct, frozen=True):
    """A sentence, with the space that follows it, the names and figures that it asserts, and those in no source."""

    text: str
    claims: tuple[str, ...]
    unverified: tuple[str, ...] = ()

    @property
    def marked(self) -> str:
        words = self.text.rstrip()
        return f"{words} [unverified: {', '.join(self.unverified)}] " if self.unverified else self.text


class Line(Struct, frozen=True):
    """A line of Markdown. `marker` is the indent and the bullet, list number or heading sign."""

    marker: str
    sentences: tuple[Sentence, ...] = ()

    @property
    def text(self) -> str:
        return (self.marker + "".join(each.marked for each in self.sentences)).rstrip()


def lines_of(text: str, item_ids: IdRanges, counts: frozenset[str]) -> list[Line]:
    """Parses a summary into sentences and their claims. A reference to one of `item_ids` is no claim."""
    lines = []
    for line in text.split("\n"):
        marker = _FENCE.fullmatch(line) or _MARKER.match(line)
        start = marker.end() if marker else 0
        sentences = (Sentence(each, tuple(_claims(each, item_ids, counts))) for each in split_line(line[start:]))
        lines.append(Line(line[:start], tuple(sentences)))
    return lines


def _claims(sentence: str, item_ids: IdRanges, counts: frozenset[str]) -> Iterator[str]:
    def unless_ours(reference: re.Match[str]) -> str:
        ours = all(ranges.holds(item_ids, int(number)) for number in re.findall(r"\d+", reference[0]))
        return " " if ours else reference[0]

    for index, part in enumerate(_CODE.split(sentence)):
        if index % 2:
            yield from claims_in(part, code=True)
        else:
            yield from (count["number"] for count in _COUNT.finditer(part) if count[0] in counts)
            yield from claims_in(_ITEM_REFERENCE.sub(unless_ours, part), code=False)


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
        return list(dict.fromkeys(claim for sentence in self.struck for claim in sentence.unverified))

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
    text = _UNVERIFIED.sub("", text)  # Marks copied from an earlier summary are made anew.
    lines = lines_of(text, item_ids, _copied_counts(text, said))
    support = _support(
        {key_of(claim) for line in lines for each in line.sentences for claim in each.claims}, summary_input
    )
    kept: list[Line] = []
    struck: list[Sentence] = []
    for line in lines:
        sound: list[Sentence] = []
        for sentence in line.sentences:
            unknown = tuple(dict.fromkeys(claim for claim in sentence.claims if key_of(claim) not in support))
            (sound if all(map(is_figure, unknown)) else struck).append(replace(sentence, unverified=unknown))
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
        # A figure does not become true by having stood, marked, in an earlier summary.
        for key in finder.keys_in(text) - finder.keys_in(" ".join(_UNVERIFIED.findall(text))):
            support.setdefault(key, [])
    return support


def _texts(entry: Entry) -> Iterator[str]:
    for item in entry.items:
        yield item.words
        yield from (f"{call.name} {call.id}" for call in item.calls)
