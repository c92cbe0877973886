"""Items as Markdown. Whatever came from a conversation goes through `fenced` or `inline`, and so stays text."""

import re
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from typing import Any, NamedTuple

import msgspec

from sidecar.history import ranges
from sidecar.history.items import Call, Entry, Item
from sidecar.history.tools import arguments_of, changes_by
from sidecar_protocol.common import IdRanges

ROOM = 510_000
"""What a document may hold before its closing, which leaves it within 512 KB."""
_LISTED_RANGES = 20
_MOST_DIFFED = 20_000  # Characters. The time for a diff can grow with their square.
_LONGEST_PATH = 200
_HEADING_LOOKALIKE = re.compile(r"(?<![^\r\n])(?=## Item |# Turn |- Earlier: |- Later: )")
_RUNS = {"`": re.compile("`+"), "~": re.compile("~+")}


class Widths(NamedTuple):
    """How many characters to show of each; None shows all."""

    arguments: int | None = None
    results: int | None = None


IN_FULL = Widths()


class Body:
    """The items that fit in one document. One that is too big is left out whole, and later ones may still fit."""

    def __init__(self, widths: Widths) -> None:
        self._widths = widths
        self._blocks: list[tuple[int, bytes]] = []
        self._left_out: IdRanges = ()
        self._room = ROOM

    def add(self, entry: Entry) -> None:
        is_hopeless = self._widths is IN_FULL and sum(len(item.text) for item in entry.items) > self._room
        if is_hopeless or len(block := encoded(item_block(entry, self._widths))) > self._room:
            self._left_out = ranges.extended(self._left_out, entry.id)
        else:
            self._blocks.append((entry.id, block))
            self._room -= len(block)

    def after(self, head: str) -> tuple[bytes, IdRanges]:
        """The document so far, with room for a closing, and the items that it lacks."""
        start, blocks = encoded(head), list(self._blocks)
        room = self._room - len(start)
        while room < 0 and blocks:
            room += len(blocks.pop()[1])
        displaced = ranges.of(item_id for item_id, _ in self._blocks[len(blocks) :])
        return b"".join([start, *(block for _, block in blocks)]), ranges.union(self._left_out, displaced)


def item_block(entry: Entry, widths: Widths = IN_FULL, note: str = "") -> str:
    """Renders one item under the line that editors jump to, and that under its turn's heading if it starts one."""
    labels = [f"## Item {entry.id}", ", ".join(dict.fromkeys(item.kind for item in entry.items)), f"turn {entry.turn}"]
    if entry.synthetic:
        labels.append(f"synthetic {inline(entry.synthetic, 60)}")
    if entry.steer:
        labels.append("steer")
    heading = " · ".join([*labels, note] if note else labels)
    return section(f"# Turn {entry.turn}\n\n{heading}" if entry.starts_turn else heading, entry, widths)


def section(heading: str, entry: Entry, widths: Widths = IN_FULL) -> str:
    paragraphs = (each for item in entry.items for each in _paragraphs(item, widths, alone=len(entry.items) == 1))
    return "\n\n".join([heading, *paragraphs]) + "\n\n"


def closing(note: str) -> str:
    """Renders a document's last five lines, which are always ours, since Vim obeys a modeline there."""
    return f"\n\n---\n\n{note}\n"


def fenced(text: str, language: str = "text") -> str:
    # Editors find an item by its line, without parsing, so a look-alike is moved off the margin even inside a fence.
    text = _HEADING_LOOKALIKE.sub(" ", text)
    # With a NUL, grep and an agent's file tools would take the whole file for binary.
    text = text.replace("\0", "␀")
    fence = "```"
    if fence in text:
        fence = min((mark * max(3, _longest_run(text, mark) + 1) for mark in _RUNS), key=len)
    return f"{fence}{language}\n{text}\n{fence}"


def inline(text: str, width: int = 200) -> str:
    """One line, as a code span."""
    line = " ".join(text[: width + 1].replace("\0", " ").split())
    line = line[:width] + "…" if len(text) > width else line
    if not line:
        return "(empty)"
    if "`" not in line:
        return f"`{line}`"
    ticks = "`" * (_longest_run(line, "`") + 1)
    return f"{ticks} {line} {ticks}"


def shortened(text: str, width: int | None) -> str:
    if width is None or len(text) <= width:
        return text
    half = width // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[len(text) - half :]}"


def listed(ids: IdRanges) -> str:
    spans = [ranges.span((pair,)) for pair in ids[:_LISTED_RANGES]]
    if len(ids) > _LISTED_RANGES:
        spans.append(f"and more within {ranges.span(ids[_LISTED_RANGES:])}")
    return ", ".join(spans) or "none"


def encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _paragraphs(item: Item, widths: Widths, *, alone: bool) -> Iterator[str]:
    if item.call_id is not None:
        yield f"{'Error from' if item.failed else 'Result of'} call {inline(item.call_id, 80)}"
    elif item.text and not alone:
        yield item.kind.replace("_", " ").capitalize()
    if item.text:
        yield fenced(item.text if item.call_id is None else shortened(item.text, widths.results))
    for media in item.media:
        yield f"({media.kind} of {media.size:,} bytes, not shown)"
    if item.opaque_size and not item.text:
        yield "(content that cannot be shown as text)"
    for call in item.calls:
        yield f"Call {inline(call.id, 80)} to {inline(call.name, 80)}"
        yield from _arguments(call, widths.arguments)


def _arguments(call: Call, width: int | None) -> Iterator[str]:
    """Renders a call's arguments without JSON's escapes, and the text that an edit replaces as a diff."""
    changes = [each for each in changes_by(call) if each.old and len(each.old) + len(each.new) <= _MOST_DIFFED]
    arguments = list(flattened(arguments_of(call)))
    texts = {value for _, value in arguments}
    changes = [each for each in changes if {each.old, each.new} <= texts]  # A patch is a diff already.
    diffed = {text for each in changes for text in (each.old, each.new)}
    if plain := [(key, value) for key, value in arguments if value not in diffed]:
        yield fenced(shortened(as_lines(plain), width))
    for each in changes:
        old, new = each.old.split("\n"), each.new.split("\n")
        lines = list(unified_diff(old, new, n=len(old), lineterm=""))[3:] or old
        yield fenced(shortened("\n".join(lines), width), "diff")


def flattened(value: Any) -> Iterator[tuple[str, str]]:
    """Yields each leaf of a JSON value with its path. Not recursive, since a model decides how deep it nests."""
    stack = [("", value)]
    while stack:
        path, value = stack.pop()
        if value and isinstance(value, dict):
            stack += [(f"{path}.{key}"[-_LONGEST_PATH:] if path else key, value[key]) for key in reversed(value)]
        elif value and isinstance(value, list):
            stack += [(f"{path}[{at}]"[-_LONGEST_PATH:], value[at]) for at in reversed(range(len(value)))]
        else:
            yield path, value if isinstance(value, str) else msgspec.json.encode(value).decode()


def as_lines(leaves: Iterable[tuple[str, str]]) -> str:
    """Writes `path: value`, with a value of several lines under its path."""
    labelled = ((path and path + (":\n" if "\n" in value else ": "), value) for path, value in leaves)
    return "\n".join(label + value for label, value in labelled)


def _longest_run(text: str, mark: str) -> int:
    return max((match.end() - match.start() for match in _RUNS[mark].finditer(text)), default=0)
