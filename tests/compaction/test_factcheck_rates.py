"""Both sides of the fact check, on summaries that Claude Code and pi really wrote. Run with -s to see the rates."""

import random
import re

import pytest

from sidecar.compaction.factcheck import check_facts
from sidecar.history.items import Item
from tests.summarizers.briefs import brief
from tests.support.places import shared_records

# Not the fact check's own patterns, so that a name which it cannot see counts as a miss.
NAME = re.compile(r"[A-Za-z0-9][\w./-]*[A-Za-z0-9]", re.ASCII)
LOOKS_LIKE_A_NAME = re.compile(r"[a-z][A-Z]|_|\d\d|\w\.[a-z]{2}|/.*/")


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from strings(each)
    elif isinstance(value, dict) and value.get("type") != "image":
        yield from strings([each for key, each in value.items() if "ignature" not in key])


def real_summaries():
    """Each summary, with the text of the messages and summaries before it."""
    for agent in ("claude-code", "pi"):
        seen = []
        for record in shared_records(f"transcripts/native/{agent}.jsonl.xz"):
            message = record.get("message") or {}
            text = "\n".join(strings([message.get(key) for key in ("content", "command", "output")]))
            if record.get("isCompactSummary"):
                # Claude Code adds a paragraph of its own, with the path of its log.
                yield text.partition("If you need specific details from before compaction")[0], list(seen)
            elif record["type"] == "compaction":
                text = record["summary"]
                yield text, list(seen)
            seen += [text] if text else []


@pytest.fixture(scope="module")
def cases():
    return [
        (text, brief(*(Item("tool_result", each) for each in sources)), "\n".join(sources).lower())
        for text, sources in real_summaries()
    ]


def altered(name, choose):
    """A slip of the kind that models make: two characters swapped, one dropped, or one changed."""
    at = choose.choice([index for index, each in enumerate(name[:-1]) if each.isalnum()])
    other = choose.choice("123456789" if name[at].isdigit() else "aeioustr")
    slips = [name[:at] + other + name[at + 1 :]]
    if name[at + 1].isalnum():
        slips += [name[:at] + name[at + 1] + name[at] + name[at + 2 :], name[:at] + name[at + 1 :]]
    return choose.choice(slips)


def test_honest_sentences_are_spared(cases):
    results = [check_facts(text, sources) for text, sources, _ in cases]
    struck = sum(len(each.struck) for each in results)
    marked = sum(bool(s.unverified) for each in results for line in each.lines for s in line.sentences)
    total = struck + sum(len(line.sentences) for each in results for line in each.lines)
    print(f"\nstruck {struck} and marked {marked} of {total} sentences:", [each.unknown for each in results])
    assert len(cases) == 3
    assert not any(each.rejection for each in results)
    assert (struck + marked) / total < 0.03


def test_altered_names_are_caught(cases):
    choose = random.Random(1)
    caught, missed = 0, []
    for text, sources, all_source_text in cases:
        standing = [each.text for line in check_facts(text, sources).lines for each in line.sentences]
        trials = []
        for sentence in standing:
            for name in NAME.finditer(sentence):
                if LOOKS_LIKE_A_NAME.search(name[0]):
                    wrong = altered(name[0], choose)
                    # A slip can land on another real name, and no check against the sources can tell.
                    if not re.search(rf"(?<!\w){re.escape(wrong.lower())}(?!\w)", all_source_text):
                        trials.append((wrong, (sentence[: name.start()] + wrong + sentence[name.end() :]).strip()))
        # The bullet keeps each trial apart, and the sources are read once for all of them.
        survivors = check_facts("\n".join(f"- {sentence}" for _, sentence in trials), sources).text.split("\n")
        misses = [wrong for wrong, sentence in trials if f"- {sentence}" in survivors]
        caught, missed = caught + len(trials) - len(misses), missed + misses
    print(f"\ncaught {caught} of {caught + len(missed)} altered names; missed: {missed}")
    assert caught > 200
    assert len(missed) / (caught + len(missed)) < 0.03
