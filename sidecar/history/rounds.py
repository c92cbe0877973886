"""Rounds: one reply with its results. `spans` says whether neighbouring assistant-side messages are one reply."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from msgspec import Struct

from sidecar.history.injected import INTERRUPTION
from sidecar.history.items import Call, Entry, Item


class Exchange(Struct, frozen=True):
    """A call, and its result if it has one."""

    asker: Entry
    call: Call
    answerer: Entry | None
    part: int

    @property
    def is_awaited(self) -> bool:
        """Whether the model cannot go on until a result comes."""
        return self.answerer is None and not self.call.is_async

    @property
    def result(self) -> Item | None:
        """The call's result, or None while its outcome is unknown."""
        if self.answerer is None or self.answerer.form == "filler" or self.answerer.items[self.part].running:
            return None
        return self.answerer.items[self.part]


class Round(Struct, frozen=True):
    """One reply with its results. `end` is the index after the last of them."""

    start: int
    end: int
    exchanges: list[Exchange]


def newest_first(entries: Sequence[Entry], spans: bool) -> Iterator[Round]:
    index = len(entries)
    while index > 0:
        end = index
        while index > 0 and entries[index - 1].kind == "tool_result":
            index -= 1
        if index > 0 and entries[index - 1].is_reply:
            index -= 1
            while spans and index > 0 and entries[index - 1].is_reply:
                index -= 1
            yield Round(index, end, _exchanges(entries[index:end]))
        elif index == end:
            index -= 1


def exchanges(entries: Sequence[Entry], spans: bool) -> list[Exchange]:
    """Pairs each call with its result, oldest first."""
    return [exchange for each in reversed(list(newest_first(entries, spans))) for exchange in each.exchanges]


def is_interjection(entry: Entry) -> bool:
    """Whether it is a steer or a notice, which can land in the middle of a reply of several messages."""
    return (
        entry.id > 0 and entry.kind in ("user", "system") and not entry.starts_turn and entry.synthetic != INTERRUPTION
    )


def cut_points(entries: Sequence[Entry], spans: bool) -> list[int]:
    """The indexes before which a cut separates nothing that belongs together; `len(entries)` is the last."""
    points: list[int] = []
    awaited: set[str] = set()  # A server tool's result can come in the next reply.
    reasoned_at = None  # In the reply that may still be going on.
    for index, entry in enumerate(entries):
        continues = entry.kind == "tool_result" or (spans and entry.is_reply and index and entries[index - 1].is_reply)
        if entry.is_only_reasoning:
            reasoned_at = index
        elif reasoned_at is not None and entry.is_reply:
            del points[bisect_right(points, reasoned_at) :]
            continues = True
        elif reasoned_at is not None and not is_interjection(entry):
            reasoned_at = None
        if entry.starts_turn and entry.kind == "user":
            awaited.clear()
        if not (continues or awaited):
            points.append(index)
        for item in entry.items:
            if item.kind == "backend_tool_call":
                awaited.update(call.id for call in item.calls)
                awaited.discard(item.call_id or "")
    return [*points, len(entries)]


def unpaired_server_parts(entries: Sequence[Entry]) -> list[tuple[int, int]]:
    """The calls and results of server tools that lack their other half, as indexes of entry and of item."""
    unpaired: list[tuple[int, int]] = []
    awaited: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for index, entry in enumerate(entries):
        if entry.starts_turn:
            unpaired += (place for places in awaited.values() for place in places)
            awaited.clear()
        for part, item in enumerate(entry.items):
            if item.kind != "backend_tool_call":
                continue
            if item.calls:
                awaited[item.calls[0].id].append((index, part))
            elif item.call_id is not None and awaited[item.call_id]:
                awaited[item.call_id].pop()
            elif item.call_id is not None:
                unpaired.append((index, part))
    return unpaired + [place for places in awaited.values() for place in places]


def _exchanges(entries: Sequence[Entry]) -> list[Exchange]:
    """Pairs the calls of one round with its results. Calls that share an id take them in order."""
    results: defaultdict[str | None, deque[tuple[Entry, int]]] = defaultdict(deque)
    for entry in entries:
        for part, item in enumerate(entry.items):
            if item.kind == "tool_result":
                results[item.call_id].append((entry, part))
    return [
        Exchange(entry, call, *(results[call.id].popleft() if results[call.id] else (None, 0)))
        for entry in entries
        for call in entry.calls
    ]
