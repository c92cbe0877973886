"""Finds single places in the log: the original of an item, the start of a turn, the compaction behind a segment."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple
from zlib import crc32

from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.events import Appended, Compacted, Event, Rewound
from sidecar.history.state import History
from sidecar.storage.lines import Counters, Line, Position, decode_event
from sidecar.storage.reader import Damage, LogReader
from sidecar_protocol.common import IdRanges

_LARGE_LINE = 256 << 10  # About a millisecond to check and outline.
_OPENING = 16  # Bytes. Only the head or a comma comes before an event, so its opening is enough to find it.
_NEAR = 8  # So few items on, reading the lines between is cheaper than probing.
_NOTHING_USED = Counters(1, 1, 1)


class Original(NamedTuple):
    event: Appended
    revision: int
    time: float


class _Outline:
    """Where the events of one line are, so that paging through a huge import reads its line only once."""

    def __init__(self, previous: Position | None, line: Line) -> None:
        self.position = line.position
        self.floor = previous.head.next if previous else _NOTHING_USED
        self.item_ids = array("q")
        self.segments: dict[int, Compacted] = {}
        self._spans = array("q")
        end = 0
        for raw in line.raw_events():
            start = line.data.index(memoryview(raw)[:_OPENING], end)
            end = start + len(raw)
            match decode_event(raw, line.position.head):
                case Appended(id=item_id) if item_id:
                    self.item_ids.append(item_id)
                    self._spans.extend((line.position.start + start, line.position.start + end, crc32(raw)))
                case Compacted(segment=segment) as event if segment:
                    self.segments[segment.number] = event

    def originals(self, log: LogReader, ids: IdRanges, newest_first: bool) -> Iterator[Original]:
        head = self.position.head
        for first, last in reversed(ids) if newest_first else ids:
            indexes = range(bisect_left(self.item_ids, first), bisect_right(self.item_ids, last))
            for index in reversed(indexes) if newest_first else indexes:
                event = self._event(log, index)
                assert isinstance(event, Appended)
                yield Original(event, head.revision, event.written_at(head.time))

    def _event(self, log: LogReader, index: int) -> Event:
        start, end, crc = self._spans[3 * index : 3 * index + 3]
        data = log.read(start, end)
        if crc32(data) != crc:
            raise Damage(log.path, self.position.start)
        return decode_event(data, self.position.head)


class Finder:
    """Finds events by bisecting the log. Any number of threads may use one finder, each with its own reader."""

    def __init__(self) -> None:
        self._large: _Outline | None = None

    def originals(self, log: LogReader, ids: IdRanges, newest_first: bool) -> Iterator[Original]:
        """Yields the originals with these ids, passing over any that the log does not hold."""
        ids = ranges.union(ids)
        return self._descending(log, ids) if newest_first else self._ascending(log, ids)

    def compaction(self, log: LogReader, number: int) -> tuple[Compacted, float] | None:
        _, outline = self._outline(log, lambda counters: counters.segment > number)
        event = outline.segments.get(number) if outline else None
        return (event, outline.position.head.time) if outline and event else None

    def _ascending(self, log: LogReader, ids: IdRanges) -> Iterator[Original]:
        after, lowest = None, 1
        while (index := bisect_left(ids, lowest, key=lambda pair: pair[1])) < len(ids):
            lowest = max(lowest, ids[index][0])
            is_near = after is not None and lowest < after.head.next.item + _NEAR
            _, outline = self._outline(log, _has_used(lowest), after, before=after.end if after and is_near else None)
            if outline is None:
                return
            after = outline.position
            yield from outline.originals(log, _within(ids, lowest, after.head.next.item - 1), newest_first=False)
            lowest = after.head.next.item

    def _descending(self, log: LogReader, ids: IdRanges) -> Iterator[Original]:
        before, highest = None, ids[-1][1] if ids else 0
        while highest > 0 and (index := bisect_right(ids, highest, key=lambda pair: pair[0])):
            highest = min(highest, ids[index - 1][1])
            floor, outline = self._outline(log, _has_used(highest), before=before)
            if outline:
                before = outline.position.start
                yield from outline.originals(log, _within(ids, floor.item, highest), newest_first=True)
            highest = min(highest, floor.item) - 1

    def _outline(
        self,
        log: LogReader,
        reached: Callable[[Counters], bool],
        after: Position | None = None,
        before: int | None = None,
    ) -> tuple[Counters, _Outline | None]:
        """The first line whose counters have `reached` something, and the counters before that line."""
        large = self._large
        if large and reached(large.position.head.next) and not reached(large.floor) and log.holds(large.position):
            return large.floor, large
        previous, line = log.find(lambda head: reached(head.next), after, before)
        if line is None:
            return previous.head.next if previous else _NOTHING_USED, None
        outline = _Outline(previous, line)
        if len(line.data) > _LARGE_LINE:
            self._large = outline
        return outline.floor, outline


def _has_used(item_id: int) -> Callable[[Counters], bool]:
    return lambda counters: counters.item > item_id


def _within(ids: IdRanges, low: int, high: int) -> IdRanges:
    """`ranges.clipped`, without a walk through all the ranges for every line."""
    start, stop = bisect_left(ids, low, key=lambda pair: pair[1]), bisect_right(ids, high, key=lambda pair: pair[0])
    return ranges.clipped(ids[start:stop], low, high)


Read = Callable[[IdRanges], Iterator[Original]]


def point_before_item(history: History, read: Read, item_id: int) -> Rewound:
    """Finds the point in the log just before an item of the branch."""
    original = next(read(ranges.clipped(history.branch, item_id, item_id)), None)
    if original is None:
        shown = ", ".join(ranges.span((pair,)) for pair in history.branch[-20:]) or "none"
        more = "…, " if len(history.branch) > 20 else ""
        message = f"Item {item_id} is not on the current branch, whose items are: {more}{shown}."
        raise Refusal("invalidParams", message, field="beforeItem")
    return Rewound(original.revision, item_id)


def point_before_turn(history: History, read: Read, turn: int) -> Rewound:
    """Finds the point in the log just before a turn of the branch, by bisecting its items."""
    last = history.branch[-1][1] if history.branch else 0

    def from_item(item_id: int) -> Iterator[Original]:
        # Leading messages can be replaced at any time, so only the others' turns ascend along the branch.
        return (each for each in read(ranges.clipped(history.branch, item_id, last)) if not each.event.leading)

    def has_begun(item_id: int) -> bool:
        original = next(from_item(item_id), None)
        return original is None or original.event.turn >= turn

    if 1 <= turn <= history.turns and (first := next(from_item(bisect_left(range(last), True, key=has_begun)), None)):
        return Rewound(first.revision, first.event.id)
    turns = ranges.span(((1, history.turns),) if history.turns else ())
    raise Refusal("invalidParams", f"There is no turn {turn}. The current branch has turns: {turns}.", field="toTurn")
