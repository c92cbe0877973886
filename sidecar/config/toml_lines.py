"""Finds the lines that tomllib does not report."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from typing import Any

KeyPath = tuple[str, ...]

# Finding a statement's end parses it again for each of its lines, so the search has to stop somewhere.
_LONGEST_STATEMENT = 200


def key_lines(text: str) -> dict[KeyPath, int]:
    """For a valid document, the line of the statement in which each key or table first appears."""
    found: dict[KeyPath, int] = {}
    table: KeyPath = ()
    statement: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        statement.append(line)
        try:
            paths = list(_paths(tomllib.loads("\n".join(statement))))
        except tomllib.TOMLDecodeError:
            if len(statement) > _LONGEST_STATEMENT:
                break
            continue
        is_header = statement[0].lstrip().startswith("[")
        for path in paths:
            found.setdefault(path if is_header else table + path, number - len(statement) + 1)
        if is_header:
            table = paths[-1]
        statement.clear()
    return found


def syntax_error(text: str, error: tomllib.TOMLDecodeError) -> tuple[int, str]:
    """The line, and a sentence that names the key on it but not the value."""
    lines = text.split("\n")
    cause, _, place = str(error).rpartition(" (at ")
    number, column = [int(digits) for digits in re.findall(r"\d+", place)] or (len(lines), 1)
    line = lines[number - 1]
    key = re.match(r"\s*([\w.-]{1,80})\s*[=:]", line)
    sentence = f"{key[1] if key else 'this'} is not valid TOML ({cause})"
    if not (culprit := line[column - 1 : column]).isascii():  # Pasted from a web page, and hard to see.
        sentence += f"; column {column} holds a {unicodedata.name(culprit, 'control character').lower()}"
    elif cause == "Invalid value":
        sentence += "; text goes in quotes"
    return number, sentence


def _paths(table: dict[str, Any], prefix: KeyPath = ()) -> Iterator[KeyPath]:
    for key, value in table.items():
        yield (*prefix, key)
        if isinstance(value, dict):
            yield from _paths(value, (*prefix, key))
