"""A range of the history as text, cut into pieces that a model's window holds."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec import Struct

from sidecar.compaction.brief import Brief
from sidecar.compaction.prompt import wrapped
from sidecar.history import ranges
from sidecar.history.items import Entry, Item
from sidecar.pruning.shrinking import fair_cap

Measure = Callable[[str], int]

# Pieces are summarized in turn, under one deadline. Past this many, long items are shortened instead.
_PIECES_AIMED_AT = 6
SMALLEST_BLOCK = 64


class Block(Struct, frozen=True):
    """Text and the wrapper that it goes in."""

    tag: str
    text: str
    attributes: str = ""

    def render(self) -> str:
        return wrapped(self.tag, self.text, self.attributes)

    def excerpt(self, room: int, measure: Measure) -> "Block":
        """Head and tail, as much as fits."""
        block, kept = self, len(self.text)
        while kept and (size := measure(block.render())) > room:
            kept = int(kept * 0.95 * room / size)
            head, tail = self.text[: kept - kept // 3], self.text[len(self.text) - kept // 3 :]
            block = Block(self.tag, f"{head}\n[… cut …]\n{tail}", self.attributes)
        return block


class Piece(Struct, frozen=True):
    """Rendered blocks, and their size."""

    texts: tuple[str, ...]
    size: int


def measure_for(count: Measure, window: int, max_body_bytes: int) -> Measure:
    """One scale for both limits: text that measures `window` or less is within the tokens and the bytes."""

    def measure(text: str) -> int:
        return 1 + max(count(text), len(msgspec.json.encode(text)) * window // max_body_bytes)

    return measure


def blocks_of(brief: Brief) -> list[Block]:
    blocks = [Block("summary", each.text, f'items="{ranges.span(each.source_ids)}"') for each in brief.covered]
    for entry in brief.entries:
        for item in entry.items:
            if item.kind != "reasoning" and (text := "\n".join(_lines(item))):
                number = f'id="{entry.id}" ' if entry.id > 0 else ""
                blocks.append(Block("item", text, f'{number}from="{_speaker(entry, item)}"'))
    return blocks


def split(blocks: Sequence[Block], room: int, measure: Measure) -> list[Piece]:
    """Every block is in one piece, in order, whole or as an excerpt. `room` is `SMALLEST_BLOCK` or more."""
    sizes = [measure(block.render()) for block in blocks]
    longest = min(room, max(SMALLEST_BLOCK, fair_cap(sizes, room * _PIECES_AIMED_AT)))
    pieces: list[Piece] = []
    texts: list[str] = []
    used = 0
    for block, size in zip(blocks, sizes, strict=True):
        text = (block if size <= longest else block.excerpt(longest, measure)).render()
        weight = size if size <= longest else measure(text)
        if texts and used + weight > room:
            pieces.append(Piece(tuple(texts), used))
            texts, used = [], 0
        texts.append(text)
        used += weight
    return [*pieces, Piece(tuple(texts), used)]


def _lines(item: Item) -> Iterator[str]:
    if item.text:
        yield item.text
    yield from (f"[calls {call.name}] {call.arguments}" for call in item.calls)
    yield from (f"[{media.kind} not shown]" for media in item.media)


def _speaker(entry: Entry, item: Item) -> str:
    if item.kind == "tool_result":
        return "tool, failed" if item.failed else "tool"
    if item.kind == "backend_tool_call":
        return "provider's tool"
    return "editor" if item.kind == "user" and entry.synthetic else item.kind
