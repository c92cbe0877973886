"""Two windows send anything, without waiting for replies, while summaries come, fail and are cancelled."""

import random

import pytest

from tests.support.host import SUMMARY, TASK, Summarizer, prose
from tests.support.wire import Refused

EXPECTED = {"cancelled", "invalidParams", "turnHeld", "needsUserDecision"}


def any_request(choose, chat, number):
    call = f"race_{number}", "read_file", {"path": f"src/{number}.py"}
    work = [*chat.build.reply(calls=[call]), chat.build.result(call[0], f"{number} {prose(1800)}")]
    item = choose.randint(max(number - 20, 2), number + 2)
    weighted = [
        (14, "session/append", {"messages": work}),
        (2, "session/append", {"messages": [chat.build.user(f"Step {number}.")]}),
        (8, "context/prepare", choose.choice([{}, {}, {"deadlineMs": 2}, {"expectTokens": 5000}])),
        (2, "context/compact", choose.choice([{}, {"onFailure": "degrade"}])),
        (1, "session/rewind", {"beforeItem": item}),
        (1, "session/drop", {"itemIds": [item]}),
        (1, "transcript/search", {"query": "goes"}),
        (0.5, "session/redact", {"text": f"src/{number - 3}.py"}),
        (0.5, "session/fork", {}),
        (0.5, "turn/begin", {}),
        (3, "turn/end", {"force": True}),
    ]
    [(_, method, params)] = choose.choices(weighted, [weight for weight, *_ in weighted])
    return method, params


@pytest.mark.parametrize("seed", range(6))
def test_every_request_is_answered_and_every_compaction_ends(daemon, seed):
    choose = random.Random(seed)
    model = Summarizer(*choose.choices([SUMMARY, ""], k=200), SUMMARY)
    first = daemon.chat(model, twoPass=["auto", "always", "off"][seed % 3], onFailure=["degrade", "ask"][seed % 2])
    chats, waiting = (first, first.seen_from(daemon.window(model))), []

    def take_reply(chat, method, request_id):
        try:
            result = chat.wire.result(request_id)
        except Refused as refusal:
            assert refusal.reason in EXPECTED, refusal.message
        else:
            assert method != "context/prepare" or chat.checked(result)

    for number in range(200):
        chat = choose.choice(chats)
        method, params = any_request(choose, chat, number)
        waiting.append((chat, method, chat.start(method, **params)))
        if choose.random() < 0.15:
            chat, _, request_id = choose.choice(waiting)
            chat.cancel(request_id)
        if len(waiting) > 3:
            take_reply(*waiting.pop(0))
    for each in waiting:
        take_reply(*each)

    first.call("turn/end", force=True)
    first.compact(onFailure="degrade")
    assert first.transcript()[0]["content"] == TASK
    first.call("session/rewind", toTurn=1)
    latest = {each["compactionId"]: each["status"] for each in first.compactions()}
    assert "completed" in latest.values() and not {"prefire", "in_progress"} & set(latest.values())
