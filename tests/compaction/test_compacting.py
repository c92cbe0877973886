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
    host.answer(wait.value.summary_request.plan, prose(1800))
    record = host.compact(None, pending_is_ours=True)
    assert (record.status, record.strategy) == ("cancelled", "none") and "nothing to gain" in record.reason
    assert host.prepare().messages == before and host.history.pending is None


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
    plan = host.prepare(None).summary_request.plan
    host.user("First meanwhile.")
    host.user("Second meanwhile.")
    host.answer(plan)
    assert [message["content"] for message in host.prepare(None).messages[-2:]] == [
        "First meanwhile.",
        "Second meanwhile.",
    ]
    assert host.logged(ev.Compacted)[0].record.summary.summarizer == "scripted"


@pytest.mark.parametrize("summary", [None, "\n".join(prose(12, f"- Point {letter}") for letter in "abcdef")])
def test_a_short_conversation_is_never_shrunk_at_the_cost_of_the_task_a_rule_or_the_models_words(summary):
    task, ban = prose(20, "Fix the export"), prose(16, "Never touch migrations/")
    statuses = set()
    for turns in range(1, 12):
        host = Host(window=100_000)
        for text in (task, "Start with the reader.", ban, *(prose(20, f"chat{turn}") for turn in range(turns))):
            host.user(text)
            host.reply(prose(20))
        if summary:
            with pytest.raises(MustWait) as wait:
                host.compact(None)
            host.answer(wait.value.summary_request.plan, summary)
        record = host.compact(pending_is_ours=True)
        request = host.prepare()
        assert task in request.text and ban in request.text
        if summary and record.status == "completed":
            assert summary in request.messages[0]["content"]
        statuses.add(record.status)
    assert statuses == {"completed", "cancelled"}


@pytest.mark.parametrize(("fixed", "trigger", "target"), [(0, 30, 10), (0, 40, 20), (3200, 70, 55), (5000, 70, 55)])
def test_compactions_start_at_the_trigger_and_end_at_the_target_though_every_summary_is_full(fixed, trigger, target):
    host = Host(window=16_000, trigger_percent=trigger, target_percent=target)
    host.append(host.say.system(prose(fixed)))
    for turn in range(130):
        host.user(prose(120, f"Never do thing{turn}"))
        if summary_request := host.prepare(None).summary_request:
            host.answer(summary_request.plan, prose(summary_request.plan.summary_input.max_tokens - 8))
            host.prepare(None)
        host.reply(prose(160))
    records = [event.record for event in host.logged(ev.Compacted)]
    assert len(records) > 3 and all(len(record.summary.children) != 1 for record in records)
    assert all(trigger <= record.before / 160 < trigger + 3 and record.after / 160 <= target for record in records)
