"""Strikes each sentence of a summary that has a name or a figure which no source has."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from sidecar.compaction.answer import Rejection
from sidecar.compaction.brief import Brief
from sidecar.compaction.claims import Finder, key_of
from sidecar.compaction.counts import counts_in
from sidecar.compaction.sentences import Line, Sentence, lines_of
from sidecar.history import ranges
from sidecar.history.items import Entry

# With more than this gone, what is left may mislead by what it omits.
_MOST_STRUCK = 1 / 3
_NAMES_IN_ADVICE = 5


class Checked(Struct, frozen=True):
    """`support` gives, for the key of each claim that a source has, the items that have it."""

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


def check_facts(text: str, brief: Brief) -> Checked:
    summaries = (*brief.context, *brief.covered)
    item_ids = ranges.union(ranges.of(entry.id for entry in brief.entries), *(each.source_ids for each in summaries))
    said = (each for entry in brief.entries for each in _texts(entry))
    # One message can hold several calls, and the ids count what earlier summaries cover.
    items = sum(len(entry.calls) for entry in brief.entries) + sum(last - first + 1 for first, last in item_ids)
    lines = lines_of(text, item_ids, counts_in(text, said, items))
    support = _support({key_of(claim) for line in lines for each in line.sentences for claim in each.claims}, brief)
    kept: list[Line] = []
    struck: list[Sentence] = []
    for line in lines:
        sound: list[Sentence] = []
        for sentence in line.sentences:
            (sound if all(key_of(claim) in support for claim in sentence.claims) else struck).append(sentence)
        if sound or not line.sentences:
            kept.append(Line(line.marker, tuple(sound)))
    return Checked(tuple(kept), tuple(struck), support)


def _support(keys: set[str], brief: Brief) -> dict[str, list[int]]:
    support: dict[str, list[int]] = {}
    if not keys:
        return support
    finder = Finder(keys)
    for entry in brief.entries:
        for key in finder.keys_in("\n".join(_texts(entry))):
            support.setdefault(key, []).extend([entry.id] if entry.id > 0 else [])
    summaries = (each.text for each in (*brief.covered, *brief.context))
    for text in (*summaries, brief.instructions or "", *brief.also_known):
        if len(support) == len(keys):
            break
        for key in finder.keys_in(text):
            support.setdefault(key, [])
    return support


def _texts(entry: Entry) -> Iterator[str]:
    for item in entry.items:
        yield item.words
        yield from (f"{call.name} {call.id}" for call in item.calls)
