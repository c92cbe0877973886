"""The life of a session's summary job, as one table."""

from enum import Enum, auto


class State(Enum):
    IDLE = auto()
    PREFIRING = auto()
    RESTING = auto()  # Pass 1 failed. It backs off, but a compaction need not wait for that.
    SUMMARIZING = auto()
    FAILED = auto()  # A compaction's own call failed: the ladder is next.


class Signal(Enum):
    PREFIRE = auto()
    DEMAND = auto()  # A compaction needs a summary that it does not have.
    SUCCESS = auto()
    FAILURE = auto()
    VOID = auto()  # A commit, a rewind, a redaction or a cancellation has made the work pointless.


TRANSITIONS: dict[tuple[State, Signal], State] = {
    (State.IDLE, Signal.PREFIRE): State.PREFIRING,
    (State.IDLE, Signal.DEMAND): State.SUMMARIZING,
    (State.IDLE, Signal.VOID): State.IDLE,
    (State.PREFIRING, Signal.DEMAND): State.PREFIRING,  # The compaction joins pass 1.
    (State.PREFIRING, Signal.SUCCESS): State.IDLE,
    (State.PREFIRING, Signal.FAILURE): State.RESTING,
    (State.PREFIRING, Signal.VOID): State.IDLE,
    (State.RESTING, Signal.PREFIRE): State.PREFIRING,
    (State.RESTING, Signal.DEMAND): State.SUMMARIZING,
    (State.RESTING, Signal.VOID): State.IDLE,
    (State.SUMMARIZING, Signal.DEMAND): State.SUMMARIZING,
    (State.SUMMARIZING, Signal.SUCCESS): State.IDLE,
    (State.SUMMARIZING, Signal.FAILURE): State.FAILED,
    (State.SUMMARIZING, Signal.VOID): State.IDLE,
    (State.FAILED, Signal.PREFIRE): State.PREFIRING,
    (State.FAILED, Signal.DEMAND): State.SUMMARIZING,
    (State.FAILED, Signal.VOID): State.IDLE,
}

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 5.0, 300.0


def advance(state: State, signal: Signal) -> State:
    try:
        return TRANSITIONS[state, signal]
    except KeyError:
        raise ValueError(f"a summary job in state {state.name} cannot take {signal.name}") from None


def pause_after(failures: int) -> float:
    """Seconds before a job that nobody is waiting for is tried again."""
    return min(_FIRST_PAUSE_S * 2.0 ** min(failures - 1, 16), _LONGEST_PAUSE_S)
