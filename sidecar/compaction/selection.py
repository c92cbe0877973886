"""Choosing the lines that fit an allowance."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sidecar.tokens.counter import Counter

_RULE = re.compile(
    r"\b(?:never|always|must|do not|don['’]t|avoid|forbid\w*|make sure|not allowed|off.limits|constraint"
    r"|nunca|não|siempre|jamais|toujours|niemals|nicht|нельзя|никогда)\b"
    r"|不要|不能|不可|不得|禁止|必須|必须|務必|务必|ないで|必ず|하지 마",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


class Line(NamedTuple):
    text: str
    rank: float
    """The highest is chosen first."""


def choose(lines: Sequence[Line], allowance: int, count: Counter) -> list[int]:
    """Indexes, in order. A line that is too long gives way to shorter ones."""
    chosen, misses = [], 0
    for index in sorted(range(len(lines)), key=lambda index: -lines[index].rank):
        tokens = count(lines[index].text) + 1
        if tokens <= allowance:
            chosen.append(index)
            allowance -= tokens
        elif (misses := misses + 1) > 20:
            break
    return sorted(chosen)


def select(lines: Sequence[Line], allowance: int, count: Counter) -> list[str]:
    return [lines[index].text for index in choose(lines, allowance, count)]


def states_a_rule(text: str) -> bool:
    """A hint for ranking only: a rule in other words is kept like any other line."""
    return _RULE.search(text) is not None


def sentences(text: str) -> list[str]:
    return [sentence for each in _SENTENCE_END.split(text) if (sentence := each.strip())]
