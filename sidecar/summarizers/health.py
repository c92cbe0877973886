"""A circuit breaker for one session's summarizer."""

from dataclasses import dataclass

_FAILURES_TO_REST = 2
_FIRST_REST_S, _LONGEST_REST_S = 30.0, 1800.0
_REST_PER_WAIT = 5  # So that waiting for a summarizer that hangs takes a sixth of the time at most.


@dataclass
class Health:
    """Counts the failures in a row. After two, or one timeout, the summarizer is rested: no request waits for it.

    Each further failure doubles the rest. A success ends it, by starting a new `Health`.
    """

    failures: int = 0
    _cause: str = ""
    _rests_until: float = 0.0
    _timed_out: bool = False
    has_rested: bool = False

    def note_failure(self, cause: str, now: float, took_s: float, *, timed_out: bool) -> None:
        self.failures += 1
        self._cause, self._timed_out = cause, timed_out
        if timed_out or self.failures >= _FAILURES_TO_REST:
            doublings = min(max(self.failures - _FAILURES_TO_REST, 0), 16)
            rest_s = max(_FIRST_REST_S, _REST_PER_WAIT * took_s) * 2**doublings
            self._rests_until, self.has_rested = now + min(rest_s, _LONGEST_REST_S), True

    def outage(self, now: float) -> str | None:
        """The cause of the last failure, while the summarizer is rested."""
        return self._cause if now < self._rests_until else None

    @property
    def hangs(self) -> bool:
        return self._timed_out and self.failures >= _FAILURES_TO_REST
