"""The example agent against a real model. The model is too small to call tools; tests/clients/python covers those."""

import itertools

import pytest

from sidecar_client import Client
from tests.clients.python.example import run_agent
from tests.model.rig import TIMEOUT_S, base_url, complaints
from tests.support.places import isolated_environment

pytestmark = [pytest.mark.model, pytest.mark.timeout(1200)]

CONFIG = f"""
trigger_percent = 70
target_percent = 60
summary_percent = 8
ledger_percent = 5
on_failure = "fail"
[summarizers.client]
timeout_s = {TIMEOUT_S}
"""
TURNS = 12


def test_the_agent_runs_through_a_compaction_by_its_own_model(home, tmp_path, llama_server):
    (home / "config.toml").write_text(CONFIG)
    questions = list(itertools.islice(complaints(sentences=9), TURNS))
    window = ["--context-window", llama_server.context, "--max-output-tokens", 200]
    done = run_agent(home, tmp_path, base_url(llama_server, "openai"), questions, *window)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == TURNS
    assert "compacted by" in done.stderr

    with Client(private=True, env=isolated_environment(home)) as client:
        status = client.session("agent").status()
    assert "client" in {summary.summarizer for summary in status.summaries}
    assert status.items == 2 * TURNS
