"""Finds a text in a string, however JSON has spelled it there."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

from sidecar.history.items import REDACTED

MARK = REDACTED
PIECE = 8
"""A run of this many characters of a secret is no coincidence."""

Span = tuple[int, int]

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]",
)
_NESTING = 5  # A string in a line of the log, JSON in that string, and so on. Each level doubles the backslashes.
_FEW_PIECES = 200  # Up to here a search for each piece, in C, beats one walk through the string in Python.


class Needle:
    """With `pieces`, every run of `PIECE` or more characters of the text counts as an occurrence."""

    def __init__(self, text: str, *, pieces: bool = False) -> None:
        self.text = text
        self._width = min(PIECE, len(text)) if pieces else len(text)
        self._runs = {text[start : start + self._width] for start in range(len(text) - self._width + 1)}

    def is_in(self, string: str) -> bool:
        return any(next(self._literal(level), None) for level in unescaped(string))

    def replace(self, string: str) -> tuple[str, int]:
        """The string with a mark for each occurrence, and their number."""
        spans: list[Span] = []
        for level in reversed(list(unescaped(string))):
            spans = _merged([*_before_unescaping(level, spans), *self._literal(level)])
        starts, ends = [*(start for start, _ in spans), len(string)], [0, *(end for _, end in spans)]
        return MARK.join(string[end:start] for end, start in zip(ends, starts, strict=True)), len(spans)

    def _literal(self, string: str) -> Iterator[Span]:
        width = self._width
        if len(self._runs) > _FEW_PIECES:
            starts = range(len(string) - width + 1)
            yield from ((start, start + width) for start in starts if string[start : start + width] in self._runs)
            return
        step = width if width == len(self.text) else 1
        for run in self._runs:
            start = string.find(run)
            while start >= 0:
                yield start, start + width
                start = string.find(run, start + step)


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
