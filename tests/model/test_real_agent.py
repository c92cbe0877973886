"""pi talks to llama.cpp through `sidecar run`, for longer than the server's context holds."""

import itertools
import json

import pytest

from tests.agents.drivers import DRIVERS
from tests.agents.rig import sandbox_for, sidecar_run, totals
from tests.model.rig import complaints
from tests.support.llama import running_llama
from tests.support.places import SIDECAR

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

CONTEXT, PROMPTS = 2048, 6
SHORT_PROMPT = "--system-prompt", "Answer briefly.", "--tools", "bash"  # The server reads about 50 tokens a second.
PORT = 8080  # The sandbox has a loopback of its own.


def test_pi_outgrows_the_context_and_gets_every_answer(tmp_path):
    prompts = list(itertools.islice(complaints(20), PROMPTS))
    with sandbox_for("pi", tmp_path) as sandbox, running_llama(tmp_path, PORT, CONTEXT, sandbox.enter) as server:
        DRIVERS["pi"].configure(sandbox, server.url, 128_000)  # The proxy has to ask the server for the real window.
        command = ["pi", "--model", "local/scripted", *SHORT_PROMPT, "--mode", "json", "-p", *prompts]
        done = sidecar_run(sandbox, command, timeout=600)
        (session,) = json.loads(sandbox.run(SIDECAR, "list", "--json").stdout)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    ended = [event["message"] for event in events if event["type"] == "message_end"]
    assert [message["stopReason"] for message in ended if message["role"] == "assistant"] == ["stop"] * PROMPTS
    assert (session["model"]["contextWindow"], session["turns"]) == (CONTEXT, PROMPTS)
    assert totals(done)[1] >= 1
    assert "exceeds the available context" not in (tmp_path / "server.log").read_text()
