"""Every refusal has a reason, and changes nothing."""

import pytest

from sidecar_protocol.methods import REQUESTS
from tests.support.host import Chat, model_of, prose, refused

USER = {"role": "user", "content": "Hello."}

# What each method needs beside the session's id.
REQUIRED = {
    "session/append": {"messages": [USER]},
    "context/match": {"messages": [USER]},
    "context/scrub": {"messages": [USER]},
    "context/quote": {"messages": [USER]},
    "session/pin": {"text": "x"},
    "session/unpin": {"text": "x"},
    "session/drop": {"itemIds": [1]},
    "session/redact": {"text": "x"},
    "session/rename": {"title": "x"},
    "session/rewind": {"toTurn": 1},
    "context/report": {"usage": {"prompt_tokens": 5}},
    "transcript/search": {"query": "x"},
    "session/explain": {"itemId": 1},
    "segment/read": {"number": 1},
    "recall/call": {"name": "recall_search", "arguments": {"query": "x"}},
}

INVALID = [
    ("session/open", {"dialect": "anthropic"}),
    ("session/open", {"dialect": "smoke-signals"}),
    ("session/open", {"model": {"name": "m", "contextWindow": 100, "maxOutputTokens": 100}}),
    ("session/open", {"title": "New", "options": {"triggerPercent": 400}}),
    ("session/open", {"options": {"triggerPercent": 40, "targetPercent": 60}}),
    ("session/open", {"options": {"baseUrl": "http://localhost:1"}}),
    ("session/append", {}),
    ("session/append", {"messages": [USER, 7]}),
    ("session/append", {"messages": [USER, {"content": "No role."}]}),
    ("session/append", {"messages": [USER, {"role": "tool", "content": "No call."}]}),
    ("session/append", {"messages": [USER], "info": [{}, {}]}),
    ("session/pin", {}),
    ("session/pin", {"text": "x", "itemId": 1}),
    ("session/pin", {"itemId": 99}),
    ("session/unpin", {"text": "Never pinned."}),
    ("session/drop", {"itemIds": [2, 99]}),
    ("session/redact", {"text": ""}),
    ("session/rewind", {}),
    ("session/rewind", {"toTurn": 1, "beforeItem": 1}),
    ("session/rewind", {"toTurn": 0}),
    ("session/rewind", {"toTurn": 99}),
    ("session/rewind", {"beforeItem": 99}),
    ("session/rewind", {"toRevision": 99}),
    ("session/fork", {"toTurn": 1, "beforeItem": 1}),
    ("session/fork", {"toTurn": 99}),
    ("session/fork", {"newSessionId": "../outside"}),
    ("session/list", {"cursor": "made up"}),
    ("turn/begin", {"force": "yes"}),
    ("turn/end", {"force": 1}),
    ("context/prepare", {"tools": "none"}),
    ("context/prepare", {"system": 5}),
    ("context/prepare", {"deadlineMs": -1}),
    ("context/report", {}),
    ("context/report", {"usage": {}, "error": {"status": 400}}),
    ("context/compact", {"onFailure": "shrug"}),
    ("transcript/read", {"limit": 0}),
    ("transcript/read", {"cursor": "made up"}),
    ("transcript/search", {"query": None}),
    ("segment/read", {"number": 1}),
    ("recall/call", {}),
]
OTHERS = [
    ("revisionConflict", "session/append", {"messages": [USER], "expectedRevision": 1}),
    ("revisionConflict", "session/rewind", {"toTurn": 1, "expectedRevision": 1}),
    ("revisionConflict", "context/prepare", {"system": "New.", "expectedRevision": 99}),
    ("limitExceeded", "session/pin", {"text": prose(9000)}),
    ("budgetTooSmall", "context/prepare", {"system": prose(30_000)}),
]


def state_of(daemon, chat):
    log = (daemon.folder(chat) / "updates.jsonl").read_bytes()
    return log, chat.status(), chat.told("session/changed"), set((daemon.home / "sessions").iterdir())


def test_a_refused_call_changes_nothing(daemon, subtests):
    chat = daemon.chat()
    chat.work()
    before = state_of(daemon, chat)
    for index, (reason, method, params) in enumerate([*(("invalidParams", *case) for case in INVALID), *OTHERS]):
        with subtests.test(method, index=index):
            refused(reason, chat.call, method, **params)
            assert state_of(daemon, chat) == before


def test_every_method_refuses_a_session_that_is_unknown_or_badly_named(daemon, subtests):
    wire = daemon.window()
    for method in REQUESTS.keys() - {"session/list", "session/search", "session/watchList"}:
        with subtests.test(method):
            refused("unknownSession", Chat(wire, "nobody").call, method, **REQUIRED.get(method, {}))
            for name in ("", "../outside", "a" * 129, 7):
                refused("invalidParams", Chat(wire, name).call, method, **REQUIRED.get(method, {}))
    assert not (daemon.home / "sessions" / "nobody").exists()


@pytest.mark.parametrize("missing", ["dialect", "model"])
def test_creating_needs_a_dialect_and_a_model(daemon, missing):
    params = {"dialect": "openai-chat", "model": model_of(1000)}
    del params[missing]
    assert refused("invalidParams", daemon.window().call, "session/open", params).data["field"] == missing


def test_a_fork_cannot_take_a_name_that_is_in_use(daemon):
    chat = daemon.chat()
    other = Chat.create(chat.wire, task="Another task.")
    for taken in (chat, other):
        refused("invalidParams", chat.fork, newSessionId=taken.id)
    assert other.transcript() == [other.build.user("Another task.")]
