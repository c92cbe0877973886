import pytest

from sidecar.compaction.levels import ledger_allowance, levels_of, summary_allowance, tail_allowance
from tests.support.core import Host, prose


def test_levels_are_percentages_of_the_budget():
    levels = levels_of(Host(window=12_000, output=2000, lead_percent=10).draft())
    assert (levels.goal, levels.prefire, levels.trigger) == (5500, 7000, 8000)


def test_levels_follow_the_providers_count():
    host = Host(window=10_000)
    host.user(prose(1000))
    host.report_usage({"prompt_tokens": int(host.prepare().usage.used * 1.25)})
    assert levels_of(host.draft()).trigger == pytest.approx(8000 / 1.25, abs=10)


@pytest.mark.parametrize("fixed", [0, 4000, 6000, 9000])
def test_what_cannot_shrink_raises_the_levels_and_leaves_room(fixed):
    host = Host(window=10_000, lead_percent=10)
    host.append(host.say.system(prose(fixed)))
    draft = host.draft()
    levels = levels_of(draft)
    assert fixed < levels.fixed < levels.goal < levels.prefire < levels.trigger < 10_000
    assert sum(each(draft, levels) for each in (summary_allowance, ledger_allowance, tail_allowance)) <= levels.room
