"""Splits text into sentences, and chooses the lines that fit an allowance."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sidecar.history.standing import states_a_rule
from sidecar.history.tools import pointer
from sidecar.pruning.excerpts import clip

# A full stop after a lone letter ends an abbreviation.
_CODE_OR_END = re.compile(r"`[^`]++`|(?P<end>(?:(?<!\.\w)\.|[!?])[*\"'”)]*+\s++|[。！？]\s*+)")
_MOST_MISSES = 8  # Counting a line costs time, and by then little room is left.


class Line(NamedTuple):
    text: str
    rank: float
    """The highest is chosen first."""


def select(lines: Sequence[Line], allowance: int, count: Callable[[str], int]) -> dict[int, int]:
    """Picks the best lines that fit, as their tokens by index, in order. One too long gives way to shorter ones."""
    chosen, misses = {}, 0
    for index in sorted(range(len(lines)), key=lambda index: lines[index].rank, reverse=True):
        if (tokens := count(lines[index].text) + 1) <= allowance:
            chosen[index] = tokens
            allowance -= tokens
        elif (misses := misses + 1) > _MOST_MISSES:
            break
    return dict(sorted(chosen.items()))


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
