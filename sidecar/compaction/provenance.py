"""Ties a summary's statements to the items that support them. The model's own citations are not used."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sidecar.compaction import prompt
from sidecar.compaction.claims import key_of, words_in
from sidecar.compaction.factcheck import Checked, Line, Sentence
from sidecar.compaction.sections import heading_of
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
        title = (heading_of(body if "#" not in line.marker else f"# {body}") or "").strip()
        names_questions = title.lower().startswith("open question")
        is_title = body.strip("*:： ") == title.strip("*:： ") or body.startswith("<")
        if names_questions or (title and (is_title or not line.marker.strip())):
            under_questions = names_questions
        if not is_title:
            sound = (each for each in line.sentences if not each.unverified)
            yield from ((each, under_questions or each.text.rstrip("* ").endswith(("?", "？"))) for each in sound)


def _word_index(summary_input: SummaryInput) -> Index:
    """Indexes the words of the user and the agent. Tool output has nearly every word, so it is left out."""
    index: dict[str, list[int]] = {}
    for entry in summary_input.entries:
        if entry.id > 0:
            for word in words_in(f"{entry.text_of('user')} {entry.text_of('assistant')}"):
                index.setdefault(word, []).append(entry.id)
    return index


def _items_for(sentence: Sentence, names: Index, words: Index, is_question: bool) -> tuple[int, ...]:
    """The items with most of the sentence's names or, if it has none, with half of its words (a question: any)."""
    votes = Counter(item for key in set(map(key_of, sentence.claims)) for item in names[key])
    needed = 1
    if not votes:
        own_words = words_in(sentence.text)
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
