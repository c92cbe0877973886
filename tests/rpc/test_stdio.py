"""`sidecar serve --stdio`."""

import io
import signal
import socket
import subprocess

import pytest

from tests.rpc.rig import STDIO
from tests.support.places import isolated_environment
from tests.support.wire import TIMEOUT, Wire, frame, read_messages, request

SCRIPT = b"".join(
    map(
        frame,
        [
            request(1, "initialize", {"capabilities": []}),
            request(2, "transcript/search", {"sessionId": "crash", "query": "printed"}),
            request(3, "session/status", {"sessionId": "slow"}),
            request(4, "session/status", {"sessionId": "ask"}),
            request(5, "context/prepare", {"sessionId": "big", "expectTokens": 3_000_000}),
        ],
    )
)


def through_pipes(home):
    return subprocess.run(STDIO, input=SCRIPT, capture_output=True, env=isolated_environment(home), check=True).stdout


def through_files(home):
    (home / "in").write_bytes(SCRIPT)
    with (home / "in").open("rb") as source, (home / "out").open("wb") as sink:
        subprocess.run(STDIO, stdin=source, stdout=sink, env=isolated_environment(home), check=True)
    return (home / "out").read_bytes()


def through_one_socket(home):
    ours, theirs = socket.socketpair()
    with ours, subprocess.Popen(STDIO, stdin=theirs, stdout=theirs, env=isolated_environment(home)) as process:
        theirs.close()
        ours.sendall(SCRIPT)
        ours.shutdown(socket.SHUT_WR)
        with ours.makefile("rb") as stream:
            output = stream.read()
    assert process.returncode == 0
    return output


@pytest.mark.parametrize("run", [through_pipes, through_files, through_one_socket])
def test_what_came_before_the_input_closed_is_answered_and_nothing_else_is_written(home, run):
    replies = {message["id"]: message for message in read_messages(io.BytesIO(run(home))) if "method" not in message}
    assert sorted(replies) == [1, 2, 3, 4, 5]
    assert replies[3]["result"] == {"sessionId": "slow"}
    assert replies[4]["result"] == {"failed": "The host has left."}
    assert len(replies[5]["result"]) == 3_000_000
    assert (home / "closed").exists()


def test_a_request_that_never_ends_does_not_keep_the_process(home):
    with Wire.spawn(home, STDIO) as wire:
        wire.start("session/status", {"sessionId": "hold"})
        assert wire.close() == 0
        assert [message["error"]["data"] for message in wire.received] == [{"reason": "cancelled"}]


@pytest.mark.parametrize(("shut_down", "status"), [(True, 0), (False, 1)])
def test_exit_has_the_status_that_lsp_prescribes(home, shut_down, status):
    with Wire.spawn(home, STDIO) as wire:
        if shut_down:
            wire.call("shutdown")
        wire.notify("exit")
        assert wire.process.wait(TIMEOUT) == status


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_closes_the_sessions(home, number):
    with Wire.spawn(home, STDIO) as wire:
        wire.process.send_signal(number)
        assert wire.process.wait(TIMEOUT) == 0
    assert (home / "closed").stat().st_mode & 0o777 == 0o600
