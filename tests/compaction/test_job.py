from itertools import product

import pytest

from sidecar.compaction.job import Signal, State, advance, pause_after

TABLE = """
             PREFIRE    DEMAND       SUCCESS  FAILURE  VOID
IDLE         PREFIRING  SUMMARIZING  -        -        IDLE
PREFIRING    -          PREFIRING    IDLE     RESTING  IDLE
RESTING      PREFIRING  SUMMARIZING  -        -        IDLE
SUMMARIZING  -          SUMMARIZING  IDLE     FAILED   IDLE
FAILED       PREFIRING  SUMMARIZING  -        -        IDLE
"""
SIGNALS, *ROWS = (line.split() for line in TABLE.strip().splitlines())
NEXT = {(state, signal): cell for state, *cells in ROWS for signal, cell in zip(SIGNALS, cells, strict=True)}


@pytest.mark.parametrize(("state", "signal"), list(product(State, Signal)))
def test_every_pair_leads_on_or_is_an_error_that_names_it(state, signal):
    if (expected := NEXT[state.name, signal.name]) == "-":
        with pytest.raises(ValueError, match=f"{state.name} cannot take {signal.name}"):
            advance(state, signal)
    else:
        assert advance(state, signal) is State[expected]


def test_failures_back_off_up_to_a_limit():
    assert [pause_after(failures) for failures in (1, 2, 3, 7, 10**6)] == [5, 10, 20, 300, 300]
