"""Keeps the latest known text of the parts of files that the agent edits."""

import re
from collections.abc import Sequence
from itertools import groupby

from sidecar.compaction.selection import Line, select
from sidecar.history.state import Quote
from sidecar.history.tools import FileChange

_LINE_NUMBER = re.compile(r"^ *\d+(?:→|\t|: | \| ?)", re.MULTILINE)
_PIECE = re.compile(r"(?:.*\n){12,40}?(?:\n|\Z)|(?:.*\n){30}|(?s:.+)")  # It ends at a blank line, if one is near.
_CONTEXT = 4  # Lines on each side of an edit: the next one often starts there.
_TELLING_LINE = 12  # Characters. A shorter line is a bracket or a keyword, which any part of a file may hold.
_MOST = 200


class Snippets:
    """Unbroken stretches of files. One that may be out of date is dropped, never guessed at."""

    def __init__(self, earlier: Sequence[Quote]) -> None:
        self._quotes = list(earlier)
        self._files: dict[str, str] = {}

    def read(self, item_id: int, path: str, text: str, *, is_whole: bool) -> None:
        """Drops what a whole file lacks or a part shows in another form, and adds the rest of a file being edited."""
        self._files[path] = text = file_text(text)
        shown = lines_of(text)

        def is_stale(snippet: str) -> bool:
            return snippet.strip() not in text and (is_whole or is_among(snippet, shown))

        self._quotes = [quote for quote in self._quotes if quote.about != path or not is_stale(quote.text)]
        if have := set().union(*(lines_of(quote.text) for quote in self._quotes if quote.about == path)):
            self._quotes += [each for each in _pieces(item_id, text, path) if not is_among(each.text, have)]

    def edit(self, item_id: int, change: FileChange) -> None:
        """Applies an edit to the snippet that holds it, or else adds one and cuts the old lines out of the others."""
        path, old, new, is_whole = change
        known = "" if is_whole else self._files.get(path, "")
        self._files[path] = new if is_whole else known.replace(old, new) if old and old in known else ""
        added, kept = _with_context(known, old, new), []
        removed = {line.strip() for line in old.splitlines()} - {line.strip() for line in ["", *new.splitlines()]}
        gone = lines_of(old) - lines_of(new) or removed
        for quote in self._quotes[-_MOST:]:
            if quote.about == path and old and old in quote.text:
                kept += _pieces(item_id, quote.text.replace(old, new), path)
                added = ""
            elif quote.about != path or not (is_whole or any(line in quote.text for line in gone)):
                kept.append(quote)
            elif not is_whole:
                runs = groupby(quote.text.splitlines(keepends=True), key=lambda line: line.strip() in gone)
                stretches = ("".join(run) for is_gone, run in runs if not is_gone)
                kept += [Quote(quote.item_id, text, path) for text in stretches if lines_of(text)]
        self._quotes = kept + _pieces(item_id, added, path)

    def forget(self, path: str) -> None:
        self._quotes = [quote for quote in self._quotes if quote.about != path]
        self._files.pop(path, None)

    def newest(self, chars: int) -> tuple[Quote, ...]:
        lines = [Line(quote.text, quote.item_id) for quote in self._quotes]
        return tuple(self._quotes[at] for at in select(lines, chars, len))


def file_text(result: str) -> str:
    """Returns a file as a tool printed it, without the line numbers or the reminder that the agent adds."""
    text = result.partition("\n<system-reminder>")[0]
    return _LINE_NUMBER.sub("", text) if _LINE_NUMBER.search(text[:200]) else text


def is_among(text: str, lines: set[str]) -> bool:
    """Whether most of a text's lines are among these stripped lines."""
    own = lines_of(text)
    return len(own & lines) > 0.8 * len(own)


def _pieces(item_id: int, text: str, path: str) -> list[Quote]:
    return [Quote(item_id, piece, path) for piece in _PIECE.findall(text[:100_000]) if piece.strip(" \t\n{}()[];,")]


def _with_context(known: str, old: str, new: str) -> str:
    before, found, after = known.partition(old) if old else ("", "", "")
    if not found:
        return new
    return "\n".join(before.split("\n")[-_CONTEXT - 1 :]) + new + "\n".join(after.split("\n")[: _CONTEXT + 1])


def lines_of(text: str) -> set[str]:
    """Returns the lines that can tell one part of a file from another, without their numbers or indentation."""
    return {line for line in map(str.strip, _LINE_NUMBER.sub("", text).splitlines()) if len(line) >= _TELLING_LINE}
