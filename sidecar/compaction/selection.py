"""Choosing the lines that fit an allowance."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sidecar.history.memo import remembering_short
from sidecar.history.pointers import READ_TOOL
from sidecar.pruning.excerpts import clip
from sidecar.tokens.counter import Counter

_RULE = re.compile(
    r"""
      \b(?:
        never | always | must(?:n['’]?t)? | do\ not | don['’]?t | should(?:n['’]?t|\ not) | may\ not | avoid
      | forbid\w* | prohibit\w* | make\ sure | not\ allowed | off.limits | hands\ off | under\ no | no\ changes
      | constraints? | remember | from\ now\ on | (?:important|note|rules?|requirements?)(?=:)
      | unchanged | untouched | read.only | leave(?:\ \S+){1,5}\ (?:alone|as\ is) | (?:stay|keep)\ (?:out|away)
      | without\ (?:touch|chang|modify)ing | only\ (?:use|edit|change|touch|modify) | use\ only
      | nunca | não | sempre | siempre | no\ (?:toques|cambies|modifiques|uses|edites|borres)
      | jamais | toujours | ne(?:\ \w+)?\ pas | niemals | nicht | non\ (?:toccare|modificare|usare)
      | нельзя | никогда | всегда | не\ \w+(?:й|йте|ть)
      )\b
    | 不要|不能|不可|不得|不准|禁止|必須|必须|務必|务必|請勿|请勿|[别別][动動改碰删刪用]|ないで|必ず|지\ 마
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
# The pattern is slow, and each rewrite asks again about the same quotes.
_find_rule = remembering_short(_RULE.search, longest=2000, most=1024)
_MOST_MISSES = 8  # Counting a line costs time, and by then little room is left.


class Line(NamedTuple):
    text: str
    rank: float
    """The highest is chosen first."""


class Selection(NamedTuple):
    lines: list[str]
    tokens: int


def select(lines: Sequence[Line], allowance: int, count: Counter) -> Selection:
    """In their own order. A line that is too long gives way to shorter ones."""
    return select_by([line.rank for line in lines], lambda index: lines[index].text, allowance, count)


def select_by(ranks: Sequence[float], text_at: Callable[[int], str], allowance: int, count: Counter) -> Selection:
    """For lines that take time to write: only those that are tried are asked for."""
    chosen, used, misses = {}, 0, 0
    for index in sorted(range(len(ranks)), key=ranks.__getitem__, reverse=True):
        tokens = count(text := text_at(index)) + 1
        if used + tokens <= allowance:
            chosen[index] = text
            used += tokens
        elif (misses := misses + 1) > _MOST_MISSES:
            break
    return Selection([chosen[index] for index in sorted(chosen)], used)


def states_a_rule(text: str) -> bool:
    """A hint for ranking only: a rule in other words is kept like any other line."""
    return _find_rule(text) is not None


def sentences(text: str) -> list[str]:
    return [sentence for each in _SENTENCE_END.split(text) if (sentence := each.strip())]


def quoted(text: str, longest: int, item_id: int) -> str:
    """A long message keeps its two ends, and the rules that it states in between."""
    if len(text) <= longest:
        return text
    keep = max(longest // 3, 1)
    rules = clip(
        " … ".join(filter(states_a_rule, sentences(text[keep:-keep][: 100 * longest].replace(" … ", "\n")))), keep
    )
    return f"{text[:keep]} … {rules} … {text[-keep:].removesuffix(_pointer(item_id))}{_pointer(item_id)}"


def _pointer(item_id: int) -> str:
    return f" ({READ_TOOL} item {item_id} has it whole)"
