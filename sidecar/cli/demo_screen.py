"""What the demo shows. It only ever adds lines, so a pipe gets what a terminal gets, less the colours and pauses."""

import time

from rich.console import Console
from rich.text import Text

from sidecar.cli.terminal import one_line
from sidecar.history import ranges
from sidecar_protocol import Compaction, Usage

_WIDEST = 100
_LABEL, _FIGURES = 31, 13
_BEAT_S = 0.2


class Screen:
    def __init__(self, paced: bool) -> None:
        self._console = Console(highlight=False)
        self._console.width = min(self._console.width, _WIDEST)
        self._paced = paced and self._console.is_terminal
        self._due = time.monotonic()
        self._full, self._empty, self._mark = "#.|" if self._console.options.ascii_only else "█·┊"

    def say(self, text: str = "", style: str = "") -> None:
        self._print(Text(text, style))

    def aside(self, text: str, style: str = "dim") -> None:
        self._print(Text(text, style), indent="  ")

    def hit(self, text: str, name: str) -> None:
        marked = Text(one_line(text), "dim")
        marked.highlight_regex(rf"\b{name} *= *\d+", "not dim bold green")
        self._print(marked, indent="    ")

    def speech(self, speaker: str, words: str) -> None:
        self.say()
        self._print(Text.assemble((f"{speaker}: ", "bold cyan"), (words, "bold")))
        self._pause(4)

    def step(self, label: str, usage: Usage, trigger_percent: float) -> None:
        cells, share = max(self._console.width - _LABEL - _FIGURES - 3, 8), usage.used / usage.size
        full, trigger = round(share * cells), round(trigger_percent / 100 * cells)
        rest = "".join(self._mark if cell == trigger else self._empty for cell in range(full, cells))
        colour = "green" if 100 * share < 0.8 * trigger_percent else "yellow"
        figures = f"{usage.used:,} {share:4.0%}".rjust(_FIGURES)
        self._console.print(Text.assemble(f"  {label:<{_LABEL}}", (self._full * full, colour), (rest, "dim"), figures))
        self._pause(1)

    def compaction(self, record: Compaction) -> None:
        kept = f", kept in segment {record.segment}" if record.segment else ""
        sizes = f"{record.before:,} -> {record.after:,} tokens"
        self.aside(f"Compacted items {ranges.span(record.source_ids)}{kept}: {sizes}", "bold magenta")
        self.aside(f"Why: {record.reason}.", "magenta")
        self._pause(6)

    def _print(self, text: Text, indent: str = "") -> None:
        if self._console.options.ascii_only:
            text.plain = text.plain.replace("…", "~").encode("ascii", "replace").decode()
        for line in text.wrap(self._console, self._console.width - len(indent)):
            line.rstrip()
            self._console.print(Text(indent) + line)

    def _pause(self, beats: int) -> None:
        """Keeps to a schedule, so that on a slow machine the work takes the place of the pauses."""
        self._due += beats * _BEAT_S
        if self._paced:
            time.sleep(max(self._due - time.monotonic(), 0))
