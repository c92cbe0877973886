"""What a real daemon sends fits schema.json, and the specification's example is true."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from tests.support.places import ROOT
from tests.support.wire import Refused, Wire

SCHEMA = json.loads((ROOT / "protocol/schema.json").read_text())
# Clients must allow unknown fields. The daemon itself must send none.
CLOSED = {name: shape | {"additionalProperties": False} for name, shape in SCHEMA["$defs"].items()}
MODEL = {"name": "m", "contextWindow": 20_000, "maxOutputTokens": 1000}
TALK = [
    message
    for turn in range(8)
    for message in (
        {"role": "user", "content": f"Look into ticket INC-{turn}."},
        {"role": "assistant", "content": f"The ticket is about the cache. {'It is slow. ' * 200}"},
    )
]
STEPS = [
    ("session/open", {"dialect": "openai-chat", "model": MODEL, "title": "t", "options": {"keepRecent": 2}}),
    ("turn/begin", {}),
    ("session/append", {"messages": TALK, "info": [{"meta": {"a": 1}}] + [None] * 15, "idempotencyKey": "k"}),
    ("session/pin", {"itemId": 1}),
    ("context/prepare", {"system": "Be brief.", "tools": [], "settings": {"seed": 1}, "reminder": "Go on."}),
    ("context/report", {"usage": {"prompt_tokens": 7000}}),
    ("context/report", {"error": {"status": 429, "body": "slow down"}}),
    ("context/compact", {"instructions": "Keep the tickets."}),
    ("context/prepare", {}),
    ("context/preview", {}),
    ("context/match", {"messages": TALK[:3]}),
    ("context/quote", {"messages": TALK, "system": "Be brief."}),
    ("turn/end", {}),
    ("session/status", {}),
    ("session/watch", {}),
    ("session/explain", {"itemId": 2}),
    ("session/timeline", {}),
    ("session/watchList", {}),
    ("session/rename", {"title": "Tickets"}),
    ("context/overview", {}),
    ("compaction/list", {}),
    ("compaction/handover", {}),
    ("session/cost", {"priceAs": "gpt-4.1"}),
    ("session/unpin", {"itemId": 1}),
    ("transcript/read", {"limit": 2}),
    ("transcript/search", {"query": "INC-3"}),
    ("session/search", {"query": "INC-3", "kinds": ["user"]}),
    ("segment/list", {}),
    ("segment/read", {"number": 1}),
    ("recall/tools", {}),
    ("recall/call", {"name": "recall_read", "arguments": {"item": "x"}}),
    ("session/drop", {"itemIds": [16]}),
    ("session/fork", {"toTurn": 3}),
    ("session/redact", {"text": "INC-1"}),
    ("context/scrub", {"messages": TALK}),
    ("context/reset", {}),
    ("session/rewind", {"toTurn": 2}),
    ("session/list", {}),
    ("session/close", {}),
    ("session/delete", {}),
]


def check(value, reference):
    Draft202012Validator(reference | {"$defs": CLOSED}).validate(value)


def complete(_):
    return {"text": "The user asked about tickets, and each is about the cache.", "stopReason": "stop"}


def test_every_reply_and_notification_fits_the_schema(home):
    assert {method for method, _ in STEPS} == set(SCHEMA["requests"]), "Add a step for the new method."
    with Wire.spawn(home, complete=complete) as wire:
        for method, given in STEPS:
            sides = SCHEMA["requests"][method]
            takes_id = "sessionId" in CLOSED[sides["params"]["$ref"].rpartition("/")[2]]["properties"]
            params = given | ({"sessionId": "s"} if takes_id else {})
            check(params, sides["params"])
            check(wire.call(method, params), sides["result"])
        for method, sides in (SCHEMA["notifications"] | SCHEMA["hostRequests"]).items():
            assert wire.notifications(method), method
            for params in wire.notifications(method):
                check(params, sides["params"])


@pytest.mark.parametrize(
    ("method", "params", "reason"),
    [
        ("session/status", {"sessionId": "other"}, "unknownSession"),
        ("session/append", {"messages": [{"role": "nobody"}]}, "invalidParams"),
        ("session/append", {"messages": [], "expectedRevision": 99}, "revisionConflict"),
        ("session/pin", {"text": "word " * 20_000}, "limitExceeded"),
        ("context/prepare", {"system": "word " * 30_000}, "budgetTooSmall"),
    ],
)
def test_errors_fit_the_schema(home, method, params, reason):
    with Wire.spawn(home) as wire:
        wire.call("session/open", {"sessionId": "s", "dialect": "openai-chat", "model": MODEL})
        with pytest.raises(Refused) as refused:
            wire.call(method, {"sessionId": "s"} | params)
    check(refused.value.data, SCHEMA["errors"]["data"])
    assert (refused.value.reason, refused.value.code) == (reason, SCHEMA["errors"]["codes"][reason])


def test_the_specs_example_gets_the_replies_that_it_shows(home):
    example = re.search(r"```jsonc\n(.*?)```", (ROOT / "protocol/README.md").read_text(), re.DOTALL)[1]
    sent, shown = ([json.loads(line) for line in part.splitlines()[1:]] for part in example.split("//")[1:])
    with Wire.spawn(home, initialize=False) as wire:
        for message in sent:
            wire.send(message)
        for reply in shown:
            result = wire.result(reply["id"])
            if "usage" in result:  # The count depends on whether a vocabulary is installed.
                result["usage"] |= {name: reply["result"]["usage"][name] for name in ("used", "estimated")}
            assert result == reply["result"]
