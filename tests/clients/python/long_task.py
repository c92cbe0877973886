"""A task of several windows that ends in a recall, and what its provider must have seen."""

import random
from itertools import pairwise

from tests.agents.provider import text_of
from tests.agents.script import SUMMARY, Tool, cue, is_summary_call, place, scripted
from tests.support.checkers import extends

WINDOW, LOGS = 16_000, 22
TASK = f"{cue('review')} Review the logs. Never touch the vendor folder."
# In the middle of an early log, and in plain words, so that no excerpt or list of names keeps it.
FACT = "the lighthouse keeper hid the spare key under the ninth stair"
_WORDS = "queue worker started stopped cache flushed request served index rebuilt disk checked lease renewed"


def read_log(number, fact=FACT):
    choose = random.Random(number).choices
    lines = [f"{number} {line} {' '.join(choose(_WORDS.split(), k=9))}" for line in range(50)]
    return "\n".join([*lines[:25], *[fact] * (number == 1), *lines[25:]])


def model():
    """It also talks at length. With tool output alone, pruning would make room and no summary be needed."""
    remark = "The workers in this log started and stopped in good order. " * 70
    reads = [Tool("read_log", {"number": number}, remark=remark) for number in range(LOGS)]
    return scripted(review=[*reads, Tool("recall_search", {"query": "lighthouse keeper"})])


def turns_of(provider):
    return [each for each in provider.requests if each.dialect and not each.refusal and place(each)]


def check(provider, *, overflows):
    """Two summaries by the model or more, a stable prefix between rewrites, and the fact found again."""
    refusals = [each.refusal for each in provider.requests if each.refusal]
    assert len(refusals) == overflows and all(str(WINDOW) in each for each in refusals), refusals
    turns = turns_of(provider)
    assert [place(each)[1] for each in turns] == list(range(LOGS + 2))
    assert all("Never touch the vendor folder." in each.text for each in turns)
    assert sum(is_summary_call(each) for each in provider.requests if each.dialect) >= 2
    rewrites = [(a, b) for a, b in pairwise(turns) if not extends(a.dialect, a.messages, b.messages)]
    assert 2 <= len(rewrites) <= LOGS // 3 and all(after.tokens < before.tokens for before, after in rewrites)
    *_, asking, answered = turns
    assert SUMMARY in asking.text and "ninth stair" not in asking.text
    assert "under the ninth stair" in text_of(answered.messages[-1])
