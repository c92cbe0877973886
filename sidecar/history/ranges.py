"""Sets of ids as ranges, so that their size does not grow with the session's age."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from sidecar_protocol.common import IdRanges


def of(ids: Iterable[int]) -> IdRanges:
    """Makes ranges of ids, leaving out the negative ones of our own messages."""
    present = {each for each in ids if each > 0}
    firsts = sorted([each for each in present if each - 1 not in present])
    return tuple(zip(firsts, sorted([each for each in present if each + 1 not in present]), strict=True))


def union(*sets: Iterable[tuple[int, int]]) -> IdRanges:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(pair for each in sets for pair in each):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)


def extended(ranges: IdRanges, newest: int) -> IdRanges:
    """Adds an id that is greater than all the others."""
    if ranges and ranges[-1][1] == newest - 1:
        return (*ranges[:-1], (ranges[-1][0], newest))
    return (*ranges, (newest, newest))


def without(ranges: IdRanges, removed: IdRanges) -> IdRanges:
    kept = []
    for first, last in ranges:
        for gap_first, gap_last in clipped(removed, first, last):
            if gap_first > first:
                kept.append((first, gap_first - 1))
            first = gap_last + 1
        if first <= last:
            kept.append((first, last))
    return tuple(kept)


def common(ranges: IdRanges, others: IdRanges) -> IdRanges:
    return without(ranges, without(ranges, others))


def clipped(ranges: IdRanges, low: int, high: int) -> IdRanges:
    return tuple((max(first, low), min(last, high)) for first, last in ranges if max(first, low) <= min(last, high))


def holds(ranges: IdRanges, item_id: int) -> bool:
    index = bisect_right(ranges, item_id, key=lambda pair: pair[0])
    return index > 0 and item_id <= ranges[index - 1][1]


def size(ranges: IdRanges) -> int:
    return sum(last - first + 1 for first, last in ranges)


def ids(ranges: IdRanges) -> Iterator[int]:
    for first, last in ranges:
        yield from range(first, last + 1)


def span(ranges: IdRanges) -> str:
    """Writes the first and the last id, for people and models: "3-40"."""
    if not ranges:
        return "none"
    first, last = ranges[0][0], ranges[-1][1]
    return str(first) if first == last else f"{first}-{last}"
