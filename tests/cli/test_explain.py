"""`sidecar explain`, and `session/explain` behind it."""

from tests.cli.shell import compacted
from tests.support.host import prose


def check(shell, chat, item, place, strategies, *phrases):
    found = chat.call("session/explain", itemId=item)
    assert (found["place"], [step["strategy"] for step in found["steps"]]) == (place, strategies)
    text = shell.out("explain", chat.id, item)
    assert [phrase for phrase in phrases if phrase not in text] == []
    return found


def test_an_item_is_followed_from_the_request_to_a_summary(shell):
    chat = shell.daemon.chat(pruning="stable", maxResultPercent=10)
    item = chat.work(5000, "the big one")
    capped = check(shell, chat, item, "shortened", ["cap"], "shortened from", "the big one", "model sees in its place")
    assert capped["tokensNow"] <= 2000 < capped["tokens"]
    assert shell.json("explain", chat.id, item) == capped

    compacted(chat)
    found = check(shell, chat, item, "summary", ["cap", "extractive"], "Summary 1 stands for", "manual compaction")
    assert found["steps"][-1]["revision"] == chat.compactions(status="completed")[0]["revision"]
    check(shell, chat, 1, "request", [], "word for word")


def test_a_merged_summary_is_named_beside_the_compaction_that_took_the_item(shell):
    chat = shell.daemon.chat(maxSummaries=2)
    item = compacted(chat)
    compacted(chat)
    compacted(chat)
    found = check(shell, chat, item, "summary", ["extractive"])
    assert (found["summary"]["level"], found["steps"][0]["summary"]["id"]) == (2, 1)


def test_drops_and_pins_are_told(shell):
    chat = shell.daemon.chat()
    item = compacted(chat)
    chat.call("session/pin", itemId=item)
    check(shell, chat, item, "summary", ["extractive"], "It is pinned")
    chat.call("session/drop", itemIds=[item])
    check(shell, chat, item, "dropped", ["extractive", "drop"], "the host dropped them")


def test_only_the_current_branch_counts(shell):
    chat = shell.daemon.chat()
    early = chat.work()
    late = chat.say("Now the second task.")
    compacted(chat)
    left = chat.status()["revision"]
    rewound = chat.call("session/rewind", toTurn=2)["revision"]
    check(shell, chat, early, "request", [])
    check(shell, chat, late, "rewound", [], f"at revision {rewound}")
    chat.call("session/rewind", toRevision=left)
    check(shell, chat, early, "summary", ["extractive"])


def test_an_edit_of_a_whole_array_takes_an_item_off_the_branch(shell):
    chat = shell.daemon.chat(task=None)
    start = [chat.build.user("Begin."), *chat.build.reply(prose(20))]
    chat.prepare(messages=[*start, chat.build.user("One way.")])
    chat.prepare(messages=[*start, chat.build.user("Another way.")])
    assert check(shell, chat, 3, "rewound", [])["rewoundAt"] == chat.hears("session/changed", kind="edit")["revision"]


def test_an_item_that_never_was_is_refused(shell):
    chat = shell.daemon.chat()
    assert "has no item 2. Its items are: 1." in shell.failure("explain", chat.id, 2)


def test_an_imported_compaction_has_the_agents_time_and_the_figures_of_forgot(shell):
    chat, then = shell.daemon.chat(), 1_750_000_000.0
    item = chat.work()
    chat.say("The story so far.", info=[{"time": then, "restart": {"tokens": 15_000}}])
    (step,) = check(shell, chat, item, "dropped", ["restart"], "when the agent compacted", "from 15,000 to")["steps"]
    row = shell.json("forgot", chat.id)["compaction"]
    assert (step["time"], step["before"], step["after"]) == (then, 15_000, row["after"]) and row["time"] == then
