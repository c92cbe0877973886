import pytest

from sidecar.compaction.plans import valid_pending
from sidecar.engine.preparing import MustWait, prefire
from sidecar.history import events as ev
from sidecar.pruning import classic
from tests.support.core import Host, prose


def found(**options):
    """Past the lead and short of the trigger, with pass 1 answered."""
    host = Host(window=20_000, lead_percent=10, **{"pruning": "off", "prune_clear_turns": 1} | options)
    host.user("Fix the build.")
    host.reply(calls=["slow"])
    host.user("Leave it running.")
    while not (summary_request := prefire(host.draft())):
        host.round(prose(500))
    host.answer(summary_request.plan, "The model's own words.")
    return host


def past_the_trigger(host):
    while host.draft().used < 16_000:
        host.round(prose(500))


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        (lambda host: host.round("more"), True),
        (lambda host: (host.user("Next."), host.change(classic.clear_old)), True),
        (lambda host: host.pin("Never push."), True),
        (lambda host: host.drop(5), False),
        (lambda host: host.result("slow", "done at last"), False),
        (lambda host: host.compact(), False),
    ],
)
def test_a_note_holds_while_its_originals_do(change, holds):
    host = found()
    change(host)
    assert bool(valid_pending(host.draft())) == holds


@pytest.mark.parametrize(("back", "holds"), [(0, True), (10, False)])
def test_a_rewind_into_a_note_voids_it(home, back, holds):
    host = found(home=home)
    host.rewind(before_item=host.session.next_item - 1 - back)
    assert bool(valid_pending(host.draft())) == holds
    host.store.close(host.session)


def test_a_note_that_fits_commits_without_a_model_call():
    host = found()
    past_the_trigger(host)
    request = host.prepare(None)
    assert request.summary_request is None and "The model's own words." in request.text
    assert host.logged(ev.Compacted)[0].record.strategy == "pass1"


def test_pass_2_is_sent_only_the_note_and_what_came_after_it():
    host = found(two_pass="always", tail_percent=3)
    last = host.history.pending.last_entry
    past_the_trigger(host)
    brief = host.prepare(None).summary_request.plan.summary_input
    assert (brief.kind, brief.covered[0].text, brief.entries[0].id) == ("pass2", "The model's own words.", last + 1)


def test_a_request_waits_for_a_model_only_when_it_cannot_fit():
    host = Host(window=20_000, pruning="off")
    host.user("Fix the build.")
    past_the_trigger(host)
    assert host.prepare(None).summary_request.plan.summary_input.kind == "single"
    for _ in range(10):
        host.round(prose(500))
    with pytest.raises(MustWait):
        host.prepare(None)
