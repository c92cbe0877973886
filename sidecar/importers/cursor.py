"""Steps through JSON text, one value at a time, and knows the line that it is on.

The standard library parses each value. Event parsers such as ijson were passed over: they report no lines, and cannot
go on after a damaged one.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sidecar.importers.records import BadFile, fields
from sidecar.importers.text import Text

LARGEST_VALUE = 120 * 2**20
"""In characters. A message has to fit in one frame of the wire."""
_CHUNK = 2**18
_LONGEST_TOKEN = len("-Infinity")
# A byte-order mark turns up between records where files were joined, and 0x1E starts each record of RFC 7464.
_BLANK = re.compile("[ \t\n\ufeff\x1e]*")
_MORE_OF_A_NUMBER = re.compile(r"\.?|[eE][-+]?")
_MORE_OF_AN_ESCAPE = re.compile(r"\\?u[0-9a-fA-F]{0,4}\\?u?")
_parse = json.JSONDecoder().raw_decode


class NotJson(BadFile):
    """A syntax error. It is `torn` if the text is sound as far as it goes, and ends inside a line."""

    def __init__(self, problem: str, line: int, *, torn: bool = False) -> None:
        super().__init__(f"not valid JSON: {problem}", line)
        self.torn = torn


class Cursor:
    def __init__(self, text: Text) -> None:
        self.line = 1
        self._text, self._buffer, self._at = text, "", 0

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end, where `line` stays that of the last one."""
        line = self.line
        while True:
            blank = _BLANK.match(self._buffer, self._at)
            assert blank
            self._move(blank.end())
            if self._at < len(self._buffer):
                return self._buffer[self._at]
            if not self._fill():
                self.line = line
                return ""

    def value(self) -> Any:
        """Parses the next value. After `NotJson`, the cursor still stands before the value."""
        self.peek()
        while True:
            try:
                value, end = _parse(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_unfinished = _is_unfinished(error)
                if is_unfinished and self._fill():
                    continue
                raise self._ends_early() if is_unfinished else self._fault(error) from None
            except RecursionError:
                raise BadFile("the JSON is nested too deeply", self.line) from None
            except ValueError:
                raise BadFile("a number has too many digits", self.line) from None
            length = end - self._at
            may_go_on = type(value) in (int, float) and _MORE_OF_A_NUMBER.fullmatch(self._buffer, end)
            if not (may_go_on and self._fill()):
                self._move(self._at + length)
                return value

    def elements(self) -> Iterator[None]:
        """Stops before each element of the array that comes next, for the caller to read it."""
        return self._between("[", "]")

    def members(self) -> Iterator[str]:
        """Gives each key of the object that comes next, and stops before its value, for the caller to read it."""
        for _ in self._between("{", "}"):
            if self.peek() != '"':
                raise self._expected("a name in double quotes")
            key = self.value()
            self._take(":")
            yield key

    def skip_line(self) -> None:
        while (end := self._buffer.find("\n", self._at)) < 0:
            self._at = len(self._buffer)
            if not self._fill():
                return
        self._move(end + 1)

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:  # Lets a comma stand before the end, as it does after a hand's edit.
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._expected(f"'{mark}'")
        self._at += 1

    def _expected(self, what: str) -> NotJson:
        return NotJson(f"expecting {what}" if self.peek() else "the file ends too early", self.line)

    def _ends_early(self) -> NotJson:
        torn = self._buffer.find("\n", self._at) < 0
        return self._not_json("the file ends in the middle of a value", len(self._buffer.rstrip()), torn=torn)

    def _fault(self, error: json.JSONDecodeError) -> NotJson:
        problem = error.msg.removesuffix(" at")
        return self._not_json(problem[0].lower() + problem[1:], error.pos)

    def _not_json(self, problem: str, at: int, *, torn: bool = False) -> NotJson:
        line, start = self.line + self._buffer.count("\n", self._at, at), self._buffer.rfind("\n", self._at, at) + 1
        if line > self.line and self._buffer[start] == "{" and self._buffer[self._at + 1] != "\n":
            return NotJson("the record is cut short", self.line)  # The parser has run on into the next record.
        return NotJson(problem, line, torn=torn)

    def _move(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        """Reads more text. It doubles what is held, so that parsing a long value again and again stays linear."""
        held = len(self._buffer) - self._at
        if held > LARGEST_VALUE:
            raise BadFile(f"one value is longer than {LARGEST_VALUE // 2**20} MiB", self.line)
        more = self._text.read(max(_CHUNK, min(held, LARGEST_VALUE - held)))
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def records_of(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the records of a log, for a look at one that is not itself being imported."""
    with path.open("rb") as stream:
        cursor = Cursor(Text(stream, []))
        while cursor.peek():
            yield fields(cursor.value())


def _is_unfinished(error: json.JSONDecodeError) -> bool:
    """Whether more text could mend it."""
    if error.msg.startswith("Unterminated string"):
        return True
    if len(error.doc) - error.pos > _LONGEST_TOKEN:
        return False
    rest = error.doc[error.pos :]
    is_word = error.msg == "Expecting value" and any(
        word.startswith(rest) for word in ("true", "false", "null", "NaN", "Infinity", "-Infinity")
    )
    return is_word or bool(_MORE_OF_A_NUMBER.fullmatch(rest) or _MORE_OF_AN_ESCAPE.fullmatch(rest))
