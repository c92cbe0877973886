"""The sizes at which compaction starts and ends, once what cannot shrink is allowed for."""

from msgspec import Struct

from sidecar.draft import Draft
from sidecar.history.items import Entry
from sidecar.history.state import History
from sidecar_protocol.options import Options

# However much is fixed, this part of the rest goes to the summaries, the ledger and the tail; less for a low target.
_LEAST_ROOM = 0.25
FRAMING_TOKENS = 60
"""What the wrapper around a summary or the ledger takes."""


class Levels(Struct, frozen=True):
    """A session's thresholds. `fixed` is the tools, system text, project instructions, pins and task."""

    fixed: int
    goal: int
    prefire: int
    trigger: int

    @property
    def room(self) -> int:
        return self.goal - self.fixed

    @property
    def least_gain(self) -> int:
        """The least that an automatic compaction must free, or another would soon follow."""
        return max((self.trigger - self.goal) // 2, 1)


def levels_of(draft: Draft) -> Levels:
    options, history, frame = draft.options, draft.history, draft.session.frame
    task = task_of(history)
    fixed = frame.system_tokens + frame.tools_tokens + draft.closing_tokens + (task.tokens if task else 0)
    fixed += sum(entry.tokens for entry in history.preamble) + sum(pin.tokens for pin in history.pins)
    capacity, target = draft.capacity, draft.level(options.target_percent)
    least_room = min(_LEAST_ROOM, options.target_percent / 100 / 2)
    goal = max(target, fixed + int(max(capacity - fixed, 0) * least_room))

    def raised(percent: float) -> int:
        """Moves a level up with the goal, so that it keeps its place between that and the full budget."""
        level = draft.level(percent)
        return level + (goal - target) * (capacity - level) // max(capacity - target, 1)

    return Levels(fixed, goal, raised(prefire_percent(options)), raised(options.trigger_percent))


def prefire_percent(options: Options) -> float:
    return max(options.trigger_percent - options.lead_percent, 0)


def task_of(history: History) -> Entry | None:
    """The latest real user message."""
    return next((entry for entry in reversed(history.entries) if entry.starts_turn), None)


def summary_allowance(draft: Draft, levels: Levels) -> int:
    return min(draft.share(draft.options.summary_percent), levels.room // (draft.options.max_summaries + 1))


def room_for_summaries(draft: Draft, levels: Levels) -> int:
    """Returns the room for all summaries and their wrappers, if a compaction is to end at the goal."""
    return levels.room - ledger_allowance(draft, levels) - FRAMING_TOKENS - tail_allowance(draft, levels)


def ledger_allowance(draft: Draft, levels: Levels) -> int:
    return min(draft.share(draft.options.ledger_percent), levels.room // 3)


def tail_allowance(draft: Draft, levels: Levels) -> int:
    return min(draft.share(draft.options.tail_percent), levels.room // 3)
