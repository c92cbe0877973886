import pytest

from sidecar.engine.preparing import MustWait
from sidecar.history import events as ev
from tests.support.core import Host, prose


def worked(rounds, **options):
    host = Host(pruning="off", **options)
    host.user("Fix the build.")
    for _ in range(rounds):
        host.round(prose(300))
    return host


def test_a_manual_compaction_runs_in_a_half_empty_window_and_records_what_it_did():
    host = worked(10, window=100_000)
    before = host.prepare().usage.used
    record = host.compact()
    assert (record.status, record.trigger, record.before) == ("completed", "manual", before)
    assert record.after == host.prepare().usage.used < before
    assert record.source_ids == record.summary.source_ids == ((2, 19),)


def test_a_summary_longer_than_what_it_covers_is_discarded():
    host = worked(3)
    before = host.prepare().messages
    with pytest.raises(MustWait) as wait:
        host.compact(None)
    host.answer(wait.value.wanted.order, prose(1800))
    record = host.compact(None, note_is_ours=True)
    assert (record.status, record.strategy) == ("cancelled", "none") and "nothing to gain" in record.reason
    assert host.prepare().messages == before and host.history.note is None


def test_the_fourth_summary_merges_the_three():
    host, seen = worked(0, max_summaries=3), []
    for _ in range(4):
        for _ in range(8):
            host.round(prose(300))
        host.compact()
        seen.append([(summary.id, summary.level) for summary in host.history.summaries])
    assert seen == [[(1, 1)], [(1, 1), (2, 1)], [(1, 1), (2, 1), (3, 1)], [(4, 2)]]
    (merged,) = host.history.summaries
    assert merged.children == (1, 2, 3)
    assert merged.source_ids == ((2, host.history.entries[1].id - 1),)


@pytest.mark.parametrize(("mode", "segment"), [("segments", 1), ("transcript", None), ("summary", None)])
def test_only_the_segments_mode_writes_a_segment(mode, segment):
    assert worked(10, compaction_mode=mode).compact().segment == segment


def test_messages_that_arrive_while_a_summary_is_written_are_kept_in_order():
    host = worked(22)
    order = host.prepare(None).wanted.order
    host.user("First meanwhile.")
    host.user("Second meanwhile.")
    host.answer(order)
    assert [message["content"] for message in host.prepare(None).messages[-2:]] == [
        "First meanwhile.",
        "Second meanwhile.",
    ]
    assert host.logged(ev.Compacted)[0].record.summary.summarizer == "scripted"
