"""Cuts messages into the bounded pieces of plain text that search works on."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

from sidecar.history.items import Call
from sidecar.history.tools import arguments_of

PASSAGE_CHARS = 16_000
TERM_CHARS = 100
# Passages overlap, so a term lies whole within one of them, even if each of its letters is stored decomposed.
_OVERLAP = 4 * TERM_CHARS


def plain(text: str) -> str:
    """On one line, and in one Unicode form. NUL would end the text for SQLite."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def passages(text: str) -> Iterator[str]:
    """A passage that repeats the one before, as in a long run of one character, adds nothing to find."""
    previous = ""
    for start in range(0, max(1, len(text) - _OVERLAP), PASSAGE_CHARS - _OVERLAP):
        passage = plain(text[start : start + PASSAGE_CHARS])
        if passage and passage != previous:
            yield passage
        previous = passage


def call_text(call: Call) -> str:
    """Without JSON's escapes, which hide backslashes, line ends and other scripts from a query."""
    try:
        return " ".join([call.name, *_flattened(arguments_of(call))])
    except RecursionError:
        return f"{call.name} {call.arguments}"


def _flattened(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield f"{key}:"
            yield from _flattened(each)
    elif isinstance(value, list):
        for each in value:
            yield from _flattened(each)
    else:
        yield value if isinstance(value, str) else msgspec.json.encode(value).decode()
