"""The summarizers that config.toml names, from the daemon to a real model and back into the stored session."""

import pytest

from sidecar_client import Client, Model
from tests.model.rig import DIALECTS, TIMEOUT_S, base_url, talk
from tests.support.checkers import check
from tests.support.places import isolated_environment

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

CONFIG = """
summarizer = "{route}"
[summarizers.{route}]
model = "small"
base_url = "{url}"
context_window = {window}
timeout_s = {timeout}
"""
OPTIONS = {"onFailure": "fail", "twoPass": "off", "summaryPercent": 10, "ledgerPercent": 5, "keepRecent": 2}


@pytest.mark.parametrize("route", DIALECTS)
def test_a_configured_summarizer_compacts_a_session(home, llama_server, route):
    url, window = base_url(llama_server, route), llama_server.context
    (home / "config.toml").write_text(CONFIG.format(route=route, url=url, window=window, timeout=TIMEOUT_S))
    with Client(private=True, env=isolated_environment(home)) as client:
        session = client.open("s", dialect=DIALECTS[route], model=Model("small", window, 200), options=OPTIONS)
        session.append([*talk(turns=6, sentences=7), {"role": "user", "content": "What is left?"}])
        record = session.compact()
    assert (record.status, record.strategy) == ("completed", "single")
    assert record.after < record.before

    with Client(private=True, env=isolated_environment(home)) as client:
        [summary], request = client.session("s").status().summaries, client.session("s").prepare()
    assert (summary.summarizer, summary.source_ids) == (route, record.source_ids)
    assert summary.prompt_version and len(summary.text.split()) >= 10
    assert summary.text in str(request.messages)
    check(DIALECTS[route], request.messages, request.system)
