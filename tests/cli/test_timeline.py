"""`session/timeline`, which the report draws."""

import random

import msgspec
import pytest

from sidecar.dialects.models import facts_for
from sidecar.dialects.registry import dialect_named
from sidecar.draft import Rules
from sidecar.recall.inspection import timeline
from sidecar.storage.store import Store
from sidecar.tokens.counter import ESTIMATE
from sidecar_protocol import Options
from tests.cli.shell import compacted
from tests.support.host import WINDOW, prose, refused


def sizes_at(found, item):
    return [sum(sample["byKind"].values()) for sample in found["samples"] if sample["lastItem"] == item]


def test_a_compaction_has_a_sample_on_each_side(shell):
    chat = shell.daemon.chat()
    compacted(chat)
    found, (record,) = chat.call("session/timeline"), chat.compactions(status="completed")
    (step,) = found["steps"]
    assert (step["summary"], step["sourceIds"], step["lastItem"]) == (record["summary"], record["sourceIds"], 13)
    assert sizes_at(found, 13) == pytest.approx([record["before"], record["after"]], abs=3)


def test_a_result_that_is_capped_on_arrival_is_never_shown_at_its_full_size(shell):
    chat = shell.daemon.chat(pruning="stable", maxResultPercent=20)
    item = chat.work(3 * WINDOW)
    found = chat.call("session/timeline")
    assert [step["strategy"] for step in found["steps"]] == ["cap"]
    assert max(sizes_at(found, item)) < WINDOW / 4


@pytest.mark.parametrize("seed", range(3))
def test_it_follows_the_current_branch_through_rewinds_and_forks(shell, seed):
    chance, chat = random.Random(seed), shell.daemon.chat()
    for _ in range(6):
        chat.say("Next.")
        compacted(chat)
        status, ids = chat.status(), chat.call("transcript/read")["itemIds"]
        if chance.random() < 0.2:
            chat = chat.fork(beforeItem=chance.choice(ids[len(ids) // 2 :]))
        elif chance.random() < 0.5:
            chat.call("session/rewind", beforeItem=chance.choice(ids[len(ids) // 2 :]))
        else:
            chat.call("session/rewind", toRevision=chance.randint(status["revision"] // 2, status["revision"]))
        found, status = chat.call("session/timeline"), chat.status()
        assert [step["segment"] for step in found["steps"] if "trigger" in step] == [
            s["number"] for s in chat.segments()
        ]
        assert sorted({sample["lastItem"] for sample in found["samples"]}) == chat.call("transcript/read")["itemIds"]
        assert found["samples"][-1]["byKind"] == status["byKind"]


def test_one_long_append_is_sampled_evenly_and_keeps_its_compactions(shell):
    chat = shell.daemon.chat()
    chat.append(*[each for _ in range(1500) for each in (*chat.build.reply(prose(100)), chat.build.user("Go on."))])
    found = chat.call("session/timeline")
    assert len(found["steps"]) == chat.status()["compactions"] > 0
    assert timeline.EVEN_SAMPLES / 2 < len(found["samples"]) <= timeline.EVEN_SAMPLES + 2 * len(found["steps"]) + 1


def test_the_pages_add_up_to_the_whole(shell, monkeypatch):
    chat = shell.daemon.chat()
    for _ in range(3):
        chat.say("Next.")
        compacted(chat)
    chat.call("session/rewind", toTurn=4)
    compacted(chat)
    whole = chat.call("session/timeline")
    refused("invalidParams", chat.call, "session/timeline", cursor="x")
    refused("invalidParams", chat.call, "session/timeline", cursor="9999")
    chat.call("session/close")

    monkeypatch.setattr(timeline, "PAGE_WEIGHT", 1000)
    store, session, _ = Store.open(shell.home, chat.id)
    facts = facts_for("test-model", "openai-chat", {})
    rules = Rules(dialect_named("openai-chat"), Options(), facts, ESTIMATE, store.restore)
    pages = [timeline.page(store, session, rules, None)]
    while pages[-1].next_cursor:
        pages.append(timeline.page(store, session, rules, pages[-1].next_cursor))
    store.close(session)
    pages = msgspec.json.decode(msgspec.json.encode(pages))
    assert len(pages) > 5
    assert [step for page in pages for step in page["steps"]] == whole["steps"]
    assert distinct(sample for page in pages for sample in page["samples"]) == distinct(whole["samples"])


def distinct(samples):
    """A page may start with the sample that the last one ended with."""
    return list(dict.fromkeys((each["lastItem"], str(each["byKind"])) for each in samples))
