"""Finds a text in a string, however JSON has spelled it there, and tells its fragments from ordinary words."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Set
from functools import lru_cache

from sidecar.history.items import REDACTED

MARK = REDACTED
PIECE = 8
"""A run of this many characters of a secret is no coincidence."""

Span = tuple[int, int]

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]",
)
_WORD = re.compile(r"[^\W_]+")
_LONG_WORD = re.compile(rf"[A-Za-z0-9]{{{PIECE},}}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_MOST_WORDS = 8  # Each is hashed against every new message from then on.
_NESTING = 5  # A string in a line of the log, JSON in that string, and so on. Each level doubles the backslashes.
_FEW_PIECES = 200  # Up to here a search for each piece, in C, beats one walk through the string in Python.


def distinctive_words(text: str) -> list[str]:
    """The words within a text that look random, such as the password in a URL. Each is a secret by itself."""
    words = dict.fromkeys(word for word in _LONG_WORD.findall(text) if word != text and _looks_random(word))
    return sorted(words, key=len, reverse=True)[:_MOST_WORDS]


def _looks_random(word: str) -> bool:
    """Whether it changes between letters, capitals and digits far more often than a name does."""
    mean_length = len(word) / len(_SYLLABLE.findall(word))
    return not word.isalpha() and mean_length <= (2.3 if len(word) < 20 else 3.2)


class Needle:
    """With `words`, the text's distinctive words count as occurrences too.

    With `pieces`, so does every run of `PIECE` or more of its characters, unless that is one plain word or is made of
    `ordinary` pieces: those that are known to stand elsewhere for their own sake.
    """

    def __init__(
        self, text: str, *, words: bool = False, pieces: bool = False, ordinary: Set[str] = frozenset()
    ) -> None:
        self.text = text
        self._wholes = [text, *(distinctive_words(text) if words or pieces else ())]
        self._pieces = _pieces_of(text) if pieces else set()
        self._ordinary = ordinary
        self._plain_words = {word for word in _WORD.findall(text) if word.isalpha() and word[1:].islower()} - {text}

    def is_in(self, string: str) -> bool:
        return any(next(self._literal(level), None) for level in unescaped(string))

    def replace(self, string: str) -> tuple[str, int]:
        """The string with a mark for each occurrence, and their number."""
        spans: list[Span] = []
        for level in reversed(list(unescaped(string))):
            spans = _merged([*_before_unescaping(level, spans), *self._literal(level)])
        starts, ends = [*(start for start, _ in spans), len(string)], [0, *(end for _, end in spans)]
        return MARK.join(string[end:start] for end, start in zip(ends, starts, strict=True)), len(spans)

    def pieces_in(self, string: str) -> set[str]:
        return {level[start:end] for level in unescaped(string) for start, end in self._piece_spans(level)}

    def _literal(self, string: str) -> Iterator[Span]:
        for whole in self._wholes:
            yield from _spans_of(whole, string, step=len(whole))
        yield from (span for span in _merged(list(self._piece_spans(string))) if self._is_telling(string[slice(*span)]))

    def _piece_spans(self, string: str) -> Iterator[Span]:
        if len(self._pieces) > _FEW_PIECES:
            starts = range(len(string) - PIECE + 1)
            yield from ((start, start + PIECE) for start in starts if string[start : start + PIECE] in self._pieces)
        else:
            for piece in self._pieces:
                yield from _spans_of(piece, string, step=1)

    def _is_telling(self, run: str) -> bool:
        words = _WORD.findall(run)
        is_plain = len(words) == 1 and words[0] in self._plain_words
        return not (
            is_plain or (_pieces_of(run) <= self._ordinary and not any(map(_looks_random, _LONG_WORD.findall(run))))
        )


def _pieces_of(text: str) -> set[str]:
    return {text[start : start + PIECE] for start in range(len(text) - PIECE + 1)}


def _spans_of(text: str, string: str, step: int) -> Iterator[Span]:
    start = string.find(text)
    while start >= 0:
        yield start, start + len(text)
        start = string.find(text, start + step)


def unescaped(string: str) -> Iterator[str]:
    """The string, then the string with its escapes resolved, and so on."""
    for _ in range(_NESTING):
        yield string
        string, escapes = _ESCAPE.subn(lambda escape: _character(escape[0]), string)
        if not escapes:
            return


@lru_cache(maxsize=4096)
def _character(escape: str) -> str:
    return str(json.loads(f'"{escape}"'))  # Unlike msgspec, this takes half a surrogate pair.


def _before_unescaping(string: str, spans: list[Span]) -> list[Span]:
    """Maps spans of the unescaped string back to `string`."""
    if not spans:
        return []
    offsets, shifts = [0], [0]
    for escape in _ESCAPE.finditer(string):
        shifts.append(shifts[-1] + len(escape[0]) - 1)
        offsets.append(escape.end() - shifts[-1])

    def back(offset: int) -> int:
        return offset + shifts[bisect_right(offsets, offset) - 1]

    return [(back(start), back(end)) for start, end in spans]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
