"""Splits text into sentences, and chooses the lines that fit an allowance."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidecar.history.standing import states_a_rule
from sidecar.history.tools import pointer
from sidecar.pruning.excerpts import clip
from sidecar.tokens.counter import Counter

# A full stop after a lone letter ends an abbreviation.
_CODE_OR_END = re.compile(r"`[^`]++`|(?P<end>(?:(?<!\.\w)\.|[!?])[*\"'”)]*+\s++|[。！？]\s*+)")
_MOST_MISSES = 8  # Counting a line costs time, and by then little room is left.


class Line(NamedTuple):
    text: str
    rank: float
    """The highest is chosen first."""


class Selection(NamedTuple):
    lines: list[str]
    tokens: int


def select(lines: Sequence[Line], allowance: int, count: Counter) -> Selection:
    """Picks the best lines that fit, in their own order. One that is too long gives way to shorter ones."""
    chosen, used, misses = {}, 0, 0
    for index in sorted(range(len(lines)), key=lambda index: lines[index].rank, reverse=True):
        tokens = count(text := lines[index].text) + 1
        if used + tokens <= allowance:
            chosen[index] = text
            used += tokens
        elif (misses := misses + 1) > _MOST_MISSES:
            break
    return Selection([chosen[index] for index in sorted(chosen)], used)


def split_line(line: str) -> Iterator[str]:
    """Yields the sentences of one line, each with the space that follows it. Inline code is never split."""
    start = 0
    for found in _CODE_OR_END.finditer(line):
        if found["end"]:
            yield line[start : found.end()]
            start = found.end()
    if start < len(line):
        yield line[start:]


def sentences(text: str) -> list[str]:
    return [sentence for line in text.split("\n") for each in split_line(line) if (sentence := each.strip())]


def quoted(text: str, longest: int, item_id: int, log: str = "") -> str:
    """Shortens a long message to its two ends, and the rules that it states in between."""
    if len(text) <= longest:
        return text
    note = f" ({pointer(item_id, log)} has it whole)"
    text, keep = text.removesuffix(note), max(longest // 3, 1)
    rules = clip(
        " … ".join(filter(states_a_rule, sentences(text[keep:-keep][: 100 * longest].replace(" … ", "\n")))), keep
    )
    return f"{text[:keep]} … {rules} … {text[-keep:]}{note}"
