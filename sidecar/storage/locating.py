"""Turns "before turn 3" or "before item 40" into a point in the log."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.events import Rewound
from sidecar.history.state import History
from sidecar.storage.originals import Original
from sidecar_protocol.common import IdRanges

Read = Callable[[IdRanges], Iterator[Original]]


def before_item(history: History, read: Read, item_id: int) -> Rewound:
    original = next(read(ranges.clipped(history.branch, item_id, item_id)), None)
    if original is None:
        shown = ", ".join(ranges.span((pair,)) for pair in history.branch[-20:]) or "none"
        more = "…, " if len(history.branch) > 20 else ""
        message = f"Item {item_id} is not on the current branch, whose items are: {more}{shown}."
        raise Refusal("invalidParams", message, field="beforeItem")
    return Rewound(original.revision, item_id)


def before_turn(history: History, read: Read, turn: int) -> Rewound:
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
