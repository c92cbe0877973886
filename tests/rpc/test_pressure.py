"""Clients that send too much or read too little."""

import re
from contextlib import suppress

import pytest

from sidecar.process.address import dial
from sidecar.rpc.connection import PAUSE_CALLS
from sidecar.rpc.framing import FULL_BYTES, HANG_UP_BYTES
from tests.rpc.rig import client, do, shared_daemon, until
from tests.support.wire import Wire, frame, request


@pytest.fixture
def other(home):
    with shared_daemon(home), client(home) as wire:
        yield wire


@pytest.fixture
def deaf(home, other):
    """A connection that nothing reads."""
    with dial(home) as connection:
        connection.sendall(frame(request("first", "initialize")))
        yield connection


def big(request_id, size, behaviour="big"):
    return frame(request(request_id, "context/prepare", {"sessionId": behaviour, "expectTokens": size}))


@pytest.mark.parametrize("size", [FULL_BYTES // 4, HANG_UP_BYTES // 8], ids=["stalled", "far behind"])
def test_a_client_that_stopped_reading_is_dropped_and_others_are_served(home, other, deaf, size):
    deaf.sendall(b"".join(big(number, size, "heldbig") for number in range(12)))
    until(lambda: do(other, "state")["started"].count("heldbig") == 12)
    do(other, "release")
    until(lambda: do(other, "state")["left"] == 1)
    [unread] = re.findall(r"Hanging up on a client with (\d+) bytes", (home / "daemon.log").read_text())
    assert FULL_BYTES < int(unread) - size < HANG_UP_BYTES + 2 * size


def test_one_reply_may_be_larger_than_the_queue(other, deaf):
    deaf.sendall(big("large", 2 * FULL_BYTES) + big("small", 1))
    until(lambda: do(other, "state")["started"].count("big") == 2)
    with Wire.over(deaf.dup()) as late:
        assert (len(late.result("large")), late.result("small")) == (2 * FULL_BYTES, "x")


def test_a_client_that_pipelines_without_end_is_slowed_and_loses_nothing(other, deaf):
    deaf.settimeout(0.3)
    sent = 0
    with suppress(TimeoutError):
        for number in range(100_000):
            deaf.sendall(frame(request(number, "session/status", {"sessionId": "hold"})))
            sent += 1
    assert PAUSE_CALLS < sent < 100_000
    assert do(other, "state")["started"].count("hold") == PAUSE_CALLS
    deaf.settimeout(None)
    do(other, "release")
    with Wire.over(deaf.dup()) as late:
        late.result(sent - 1)
        assert [message["id"] for message in late.received] == ["first", *range(sent - 1)]
