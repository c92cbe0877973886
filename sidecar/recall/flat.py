"""An index that is searched by scanning it. It ranks as FTS5 does, and can share its statistics with others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import log
from typing import NamedTuple

from msgspec import Struct

from sidecar.recall.passages import Chunk, Passage
from sidecar.recall.words import folded, stemmed

_K1, _B, _LEAST_RARITY = 1.2, 0.75, 1e-6  # Those of FTS5's bm25().


class Row(Struct, array_like=True, gc=False):
    """A passage and its message's time. For each chunk, `stems` has the words and `lengths` their number."""

    passage: Passage
    time: float
    chunks: list[Chunk]
    stems: list[str] = []
    lengths: list[int] = []


def add_stems(rows: Sequence[Row]) -> None:
    """Stems many rows at once, so that each distinct word is stemmed once."""
    stems = iter(stemmed(row.passage.text[each.start : each.stop] for row in rows for each in row.chunks))
    for row in rows:
        row.stems = [next(stems) for _ in row.chunks]
        row.lengths = [each.count(" ") // 2 for each in row.stems]


class Occurrence(NamedTuple):
    """A chunk with any of a query's terms, and how often it has each."""

    key: int
    chunk: Chunk
    length: int
    counts: tuple[int, ...]


class Bm25:
    """Scores chunks for one query, among all the rows that it has counted."""

    def __init__(self, terms: Sequence[str]) -> None:
        self._stems = [each for each in stemmed(terms) if each]
        self._chunks = self._words = 0
        self._holders = [0] * len(self._stems)

    def occurrences(self, rows: Sequence[Row]) -> list[Occurrence]:
        return [
            Occurrence(key, row.chunks[at], row.lengths[at], counts)
            for key, row in enumerate(rows)
            for at, words in enumerate(row.stems)
            if any(counts := tuple(map(words.count, self._stems)))
        ]

    def count(self, rows: Sequence[Row]) -> list[Occurrence]:
        """Adds rows to the statistics, and returns their occurrences. No score may have been asked for yet."""
        found, lengths = self.occurrences(rows), [length for row in rows for length in row.lengths]
        self._chunks += len(lengths)
        self._words += sum(lengths)
        for term, counts in enumerate(zip(*(each.counts for each in found), strict=True)):
            self._holders[term] += len(counts) - counts.count(0)
        return found

    def score(self, weight: float, length: int, counts: Sequence[int]) -> float:
        damping = _K1 * (1 - _B + _B * length * self._chunks / self._words)
        shares = (rarity * n * (_K1 + 1) / (n + damping) for rarity, n in zip(self._rarities, counts, strict=True))
        return weight * sum(shares)

    @cached_property
    def _rarities(self) -> list[float]:
        return [max(log((self._chunks - n + 0.5) / (n + 0.5)), _LEAST_RARITY) for n in self._holders]


class FlatIndex:
    """An `Index` whose keys are places in `rows`. With `shared`, it ranks by that query and those statistics."""

    def __init__(self, rows: Sequence[Row], shared: Bm25 | None = None) -> None:
        self._rows, self._shared = rows, shared
        self._passages = [row.passage for row in rows]

    def passage(self, key: int) -> Passage:
        return self._passages[key]

    def item_of(self, key: int) -> int:
        return self._passages[key].item_id

    def keys_of(self, item_id: int) -> Iterator[int]:
        return (key for key, each in enumerate(self._passages) if each.item_id == item_id)

    def results_of(self, item_id: int) -> list[tuple[int, str]]:
        firsts: dict[tuple[int, str], int] = {}
        for key, each in enumerate(self._passages):
            if each.call_item == item_id and not each.echo:
                firsts.setdefault((each.item_id, each.call), key)
        return [(key, call) for (_, call), key in firsts.items()]

    def ranked(self, terms: Sequence[str]) -> Iterator[tuple[float, int, int, int]]:
        bm25 = self._shared or Bm25(terms)
        found = bm25.occurrences(self._rows) if self._shared else bm25.count(self._rows)
        scored = [(bm25.score(chunk.weight, size, counts), key, *chunk[:2]) for key, chunk, size, counts in found]
        return iter(sorted(scored, reverse=True))

    def candidates(self, terms: Sequence[str], *, of_split_items: bool = False) -> Iterator[int]:
        texts, keys = self._folded, list(reversed(range(len(self._passages))))
        if of_split_items:
            sizes = Counter(each.item_id for each in self._passages)
            keys = [key for key in keys if sizes[self.item_of(key)] > 1]
        for term in terms:
            keys = [key for key in keys if term in texts[key]]
        return iter(keys)

    def can_list(self, term: str) -> bool:
        return True

    @cached_property
    def _folded(self) -> list[str]:
        return [folded(each.text) for each in self._passages]
