"""Ties a summary's statements to the items that support them. The model's own citations are not used."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sidecar.compaction import prompt
from sidecar.compaction.claims import UNSPACED, key_of
from sidecar.compaction.factcheck import Checked, Line, Sentence
from sidecar.compaction.summary import MOST_ITEMS, SummaryInput, SummaryResult, merged
from sidecar.history.names import TICKET
from sidecar_protocol.compactions import Fact

_LONGEST_FACT = 400
_EVIDENCE = re.compile(
    r"""
    (?<![A-Za-z0-9_-])(?:
      (?!UTF-|SHA-|ISO-|GPT-)(?:TICKET)
    | (?=[0-9]{0,63}+[a-f])(?=[a-f]{0,63}+[0-9])[0-9a-f]{7,64}+(?:-[0-9a-f]{4,12}+){0,4}  # a hash, a UUID
    | [A-Z]{1,4}+[0-9]{3,6}+ | ERR_[A-Z0-9_]{1,60}+ | 0x[0-9A-Fa-f]{4,16}+ | \#[0-9]{2,9}+  # TS2345, #123
    )(?![A-Za-z0-9_])
    """.replace("TICKET", TICKET.pattern),
    re.VERBOSE | re.ASCII,
)
# Short words are mostly grammar. Without spaces, two characters stand in for a word.
_WORD = re.compile(rf"([^\W\d_{UNSPACED}]{{5,}}+)|(?=([{UNSPACED}]{{2}}))")
_HEADING = re.compile(r"\W*+([^:*]{1,40}+)(?::|\*\*|$)[:*\s]*+")

Index = Mapping[str, Sequence[int]]


def with_provenance(checked: Checked, summary_input: SummaryInput, summarizer: str) -> SummaryResult:
    words = _word_index(summary_input)
    facts: list[Fact] = []
    questions: list[Fact] = []
    for sentence, is_question in _statements(checked.lines):
        if item_ids := _items_for(sentence, checked.support, words, is_question):
            (questions if is_question else facts).append(Fact(sentence.text.strip()[:_LONGEST_FACT], item_ids))
    children = summary_input.covered
    return SummaryResult(
        text=checked.text,
        summarizer=summarizer,
        prompt_version=prompt.VERSION,
        known_facts=merged(*(each.known_facts for each in children), facts),
        open_questions=merged(*(each.open_questions for each in children), questions),
        evidence_ids=merged(*(each.evidence_ids for each in children), _evidence(checked, summary_input)),
    )


def _statements(lines: Iterable[Line]) -> Iterator[tuple[Sentence, bool]]:
    """Each sentence, and whether it is an open question: by its mark, or by the heading that it stands under."""
    under_questions = False
    for line in lines:
        body = "".join(each.text for each in line.sentences)
        heading = _HEADING.match(body)
        names_questions = bool(heading and heading[1].lower().startswith("open question"))
        is_whole_line = bool(heading and heading.end() == len(body))
        is_title = "#" in line.marker or (is_whole_line and (names_questions or body.rstrip().endswith((":", "**"))))
        if is_title or names_questions or (heading and ":" in heading[0] and not line.marker.strip()):
            under_questions = names_questions
        if not is_title:
            yield from (
                (each, under_questions or each.text.rstrip("* ").endswith(("?", "？"))) for each in line.sentences
            )


def _words(text: str) -> set[str]:
    return {spaced or pair for spaced, pair in _WORD.findall(text.lower())}


def _word_index(summary_input: SummaryInput) -> Index:
    """Indexes the words of the user and the agent. Tool output has nearly every word, so it is left out."""
    index: dict[str, list[int]] = {}
    for entry in summary_input.entries:
        if entry.id > 0:
            for word in _words(f"{entry.text_of('user')} {entry.text_of('assistant')}"):
                index.setdefault(word, []).append(entry.id)
    return index


def _items_for(sentence: Sentence, names: Index, words: Index, is_question: bool) -> tuple[int, ...]:
    """The items with most of the sentence's names or, if it has none, with half of its words (a question: any)."""
    votes = Counter(item for key in set(map(key_of, sentence.claims)) for item in names[key])
    needed = 1
    if not votes:
        own_words = _words(sentence.text)
        votes = Counter(item for word in own_words for item in words.get(word, ()))
        needed = 1 if is_question else max(2, (len(own_words) + 1) // 2)
    best = max(needed, max(votes.values(), default=0))
    return tuple(sorted(item for item, number in votes.items() if number == best)[:MOST_ITEMS])


def _evidence(checked: Checked, summary_input: SummaryInput) -> Iterator[Fact]:
    """The ids that the user gave, which a summary may omit, and those that the summary names."""
    for entry in summary_input.entries:
        if entry.id > 0 and not entry.synthetic:
            yield from (Fact(name, (entry.id,)) for name in _EVIDENCE.findall(entry.text_of("user")))
    for name in _EVIDENCE.findall(checked.text):
        if item_ids := checked.support.get(key_of(name.lstrip("#"))):
            yield Fact(name, tuple(item_ids[:MOST_ITEMS]))
