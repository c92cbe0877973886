"""Work ahead for a compaction without a model."""

from itertools import groupby

import pytest

from sidecar.engine import rehearsal
from sidecar.history import events as ev
from sidecar.history import ranges
from tests.support.checkers.builders import BUILDERS
from tests.support.core import Host, prose


def steps(host, count):
    host.user("Port the shop.")
    for number in range(count):
        host.reply(prose(150, f"port_step_{number}"), calls=[f"c{number}"])
        host.result(f"c{number}", prose(30, f"src/part_{number}.py"))
        yield host.prepare()


def rehearse(host):
    return rehearsal.rehearse(host.draft(), lambda: None)


@pytest.mark.parametrize("dialect", BUILDERS)
def test_it_changes_no_request(dialect):
    plain, rehearsed = Host(dialect), Host(dialect)
    for expected, request in zip(steps(plain, 60), steps(rehearsed, 60), strict=True):
        assert request.text == expected.text
        rehearse(rehearsed)
    assert len(rehearsed.logged(ev.Compacted)) > 1


def test_the_stages_come_in_order_before_a_compaction_and_name_the_start_of_its_segment():
    host, stages, guesses = Host(), [], []
    for _ in steps(host, 60):
        if host.logged(ev.Compacted):
            break
        stages.append(rehearsal.stage_of(host.draft()))
        if stages[-1] is not None:
            guesses.append(rehearse(host))
    assert [stage for stage, _ in groupby(stages)] == [None, *range(8, 14)]
    [compacted] = host.logged(ev.Compacted)
    assert guesses[0] != guesses[-1]
    for guess in guesses:
        assert ranges.clipped(compacted.record.source_ids, 0, guess[-1][1]) == guess
