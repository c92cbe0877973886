"""A session as each released format stored it. Every later release must open it whole: never change these files."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.wire import Wire


@pytest.mark.parametrize("name", ["version-1"])
def test_a_stored_session_opens_whole_and_goes_on(home, name):
    stored, folder = Path(__file__).with_name(name), home / "sessions" / name
    expected = json.loads((stored / "expected.json").read_bytes())
    folder.mkdir(parents=True)
    shutil.copyfile(stored / "updates.jsonl", folder / "updates.jsonl")
    with Wire.spawn(home) as wire:

        def call(method, **params):
            return wire.call(method, {"sessionId": name, **params})

        assert "warnings" not in call("session/open")
        request = call("context/preview")
        assert {key: request[key] for key in ("messages", "system")} == expected["request"]
        assert call("transcript/read") == expected["transcript"]
        assert 3 in [hit["itemId"] for hit in call("transcript/search", query="price_in_cents_1")["hits"]]
        assert "price_in_cents_1" in call("segment/read", number=1)["text"]

        call("session/rewind", beforeItem=4)
        call("session/append", messages=[{"role": "user", "content": "Once more."}])
        assert "price_in_cents_1" in json.dumps(call("context/prepare")["messages"])
