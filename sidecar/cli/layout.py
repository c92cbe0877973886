"""Headings and tables. A terminal gets aligned columns; a pipe gets whole values between tabs, and no header."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from rich.console import Console
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from sidecar.cli.terminal import one_line, say

_BAR_CELLS = 24


class Column(NamedTuple):
    """A table's column. One that `gives_way` is cut or wrapped when the terminal is too narrow for all of them."""

    title: str
    numeric: bool = False
    gives_way: bool = False
    wraps: bool = False


class Cell(NamedTuple):
    """A value with what only a terminal shows of it."""

    text: str
    style: str = ""
    prefix: str = ""
    marked: Sequence[str] = ()


Row = Sequence[str | int | Cell]


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def is_for_people() -> bool:
    return sys.stdout.isatty()


def heading(text: str, style: str = "bold") -> None:
    if is_for_people():
        _console().print(Text(one_line(text), style), soft_wrap=True)
    else:
        say(one_line(text))


def table(columns: Sequence[Column], rows: Iterable[Row]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    if not is_for_people():
        if cells:
            say("\n".join("\t".join([one_line(cell.text) for cell in row]) for row in cells))
    elif cells:
        texts = [[_text(cell) for cell in row] for row in cells]
        _console().print(_wrapped(columns, texts) if any(each.wraps for each in columns) else _cut(columns, texts))


def section(columns: Sequence[Column], rows: Sequence[Row]) -> None:
    """One table among several, which therefore keeps its header in a pipe."""
    if rows:
        say()
        table(columns, rows if is_for_people() else [[each.title for each in columns], *rows])


def within(workspace: str | None, text: str) -> str:
    """Shortens the workspace's paths for a terminal, which would otherwise cut off the files' names."""
    if not (workspace and is_for_people()):
        return text
    return re.sub(rf"(?<!\S){re.escape(workspace)}[/\\](?=\S)", "", text)


def bar(share: float) -> Cell:
    return Cell("", "cyan", prefix=("█" if _console().encoding.startswith("utf") else "#") * round(share * _BAR_CELLS))


def _cell(value: str | int | Cell) -> Cell:
    if isinstance(value, int):
        return Cell(f"{value:,}" if is_for_people() else str(value))
    return Cell(value) if isinstance(value, str) else value


def _widths(columns: Sequence[Column], rows: list[list[Text]]) -> list[int]:
    widths = [max(len(each.title), *(row[at].cell_len for row in rows)) for at, each in enumerate(columns)]
    yielding = [width for each, width in zip(columns, widths, strict=True) if each.gives_way]
    room = _console().width - 2 * (len(columns) - 1) - (sum(widths) - sum(yielding))
    most = max(room // max(len(yielding), 1), 8)
    return [min(width, most) if each.gives_way else width for each, width in zip(columns, widths, strict=True)]


def _cut(columns: Sequence[Column], rows: list[list[Text]]) -> Segments:
    """Lays out one line for each row. Rich's table would take seconds over thousands of them."""
    widths, segments, console = _widths(columns, rows), [], _console()
    header = [[Text(each.title, "bold") for each in columns]] if any(each.title for each in columns) else []
    for row in (*header, *rows):
        for at, (column, width, text) in enumerate(zip(columns, widths, row, strict=True)):
            if text.cell_len > width:
                text.truncate(width, overflow="ellipsis")
            gap = " " * (width - text.cell_len)
            shown = "  " * (at > 0) + (gap + text.plain if column.numeric else text.plain + gap)
            segments.append(Segment(shown, console.get_style(text.style) if text.style else None))
        segments.append(Segment.line())
    return Segments(segments)


def _wrapped(columns: Sequence[Column], rows: list[list[Text]]) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="bold", show_header=any(each.title for each in columns))
    for each, width in zip(columns, _widths(columns, rows), strict=True):
        grid.add_column(
            each.title,
            justify="right" if each.numeric else "left",
            no_wrap=not each.wraps,
            overflow="fold" if each.wraps else "ellipsis",
            min_width=None if each.gives_way else width,
            max_width=width if each.gives_way else None,
        )
    for row in rows:
        grid.add_row(*row)
    return grid


def _text(cell: Cell) -> Text:
    """Styles a cell as a `Text`, in which Rich reads no markup."""
    encoding = _console().encoding
    shown = one_line(cell.text).encode(encoding, errors="backslashreplace").decode(encoding)
    text = Text(cell.prefix + shown, cell.style)
    if cell.marked:
        text.highlight_words(cell.marked, "bold yellow", case_sensitive=False)
    return text


@cache
def _console() -> Console:
    return _Console(color_system=None if os.environ.get("NO_COLOR") else "auto")
