"""A session's size on disk. `tests/benchmarks/disk.py` measures longer and recorded ones."""

import pytest

from tests.benchmarks import disk
from tests.benchmarks.conversation import messages_of, rounds
from tests.benchmarks.rig import Window
from tests.support.host import Daemon


@pytest.mark.parametrize(("clock", "most"), [(None, 4), ("field", 4.25)])
def test_a_session_takes_at_most_four_times_its_conversation_and_a_clock_adds_little(home, clock, most):
    with Daemon(home), Window(home) as window:
        disk.replay(window, "s", messages_of(rounds(), 100), 64_000, clock=clock)
        assert window.call("session/status", "s")["compactions"] > 0
        assert disk.times_its_conversation(window, home, "s") <= most
