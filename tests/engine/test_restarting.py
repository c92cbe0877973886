"""An agent's own compaction, as a host tells of it."""

import random

import pytest

from sidecar.history import ranges
from sidecar_protocol import Restart
from tests.engine.valid_arrays import ValidArray
from tests.support.checkers import DIALECTS
from tests.support.core import Host

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


@every_dialect
def test_the_summary_leads_what_was_kept_and_a_rewind_brings_back_the_rest(dialect, tmp_path):
    host = Host(dialect, home=tmp_path)
    host.append(host.say.system("Be brief."))
    host.user("The old task.")
    host.reply("Looking.", ["a"])
    host.append(host.say.result("a", "The kept output."))
    summary = host.user("The summary.", synthetic="summary", restart=Restart(((1, 1),)))
    text = host.prepare().text
    assert "old task" not in text and "Be brief." in text
    assert text.index("The summary.") < text.index("Looking.") < text.index("The kept output.")
    assert host.history.agent_compactions == 1 and host.history.given_up == ((2, 2),)
    assert "old task" in str(
        [bytes(each.raw) for each in host.store.state_at(host.session.revision - 2, summary).history.messages]
    )


@every_dialect
@pytest.mark.parametrize("seed", range(6))
def test_whatever_is_kept_requests_stay_valid(dialect, seed):
    rng = random.Random(f"{dialect} {seed}")
    host, arrays = Host(dialect, window=6000), ValidArray(dialect, rng, [4, 200, 900])
    host.append(*arrays.first_step())
    for _ in range(20):
        kept = ranges.of(rng.sample(range(1, 12), rng.randrange(6)))
        if rng.random() < 0.3:
            host.user("So far.", synthetic="summary", restart=Restart(kept))
        host.append(*arrays.step())
        host.prepare()
        present = ranges.of(entry.id for entry in host.history.messages)
        assert not ranges.common(present, host.history.given_up)
