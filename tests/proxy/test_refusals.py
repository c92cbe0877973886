"""The same refusals through the proxy, and through the Python client's `send` with the official SDKs."""

import json
import subprocess

import anthropic
import openai
import pytest

from sidecar_client import Model
from tests.proxy import rig
from tests.support.checkers import DIALECTS
from tests.support.checkers.builders import png
from tests.support.host import until
from tests.support.places import SIDECAR

DAMAGED = png(77, 77, 600)


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    with rig.provider(10**6) as upstream, rig.Proxy(tmp_path_factory.mktemp("p"), upstream, "--window", 200_000) as it:
        yield it


class ThroughProxy:
    def __init__(self, proxy, dialect, _client):
        self.proxy, self.agent = proxy, proxy.agent(dialect)

    def call(self):
        return self.agent.post().status_code

    @property
    def session_id(self):
        return self.proxy.session_of(self.agent).session_id


class ThroughSend:
    def __init__(self, proxy, dialect, client):
        self.agent, url = proxy.agent(dialect), proxy.upstream.url
        self.session = client.open(dialect=dialect, model=Model("test-model", 201_000, 1000))
        self.session_id = self.session.id
        if dialect == "anthropic":
            self.create = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0).messages.create
        else:
            sdk = openai.OpenAI(base_url=url + "/v1", api_key="none", max_retries=0)
            self.create = sdk.chat.completions.create if dialect == "openai-chat" else sdk.responses.create

    def call(self):
        try:
            self.session.send(self.create, self.agent.messages)
        except (openai.APIStatusError, anthropic.APIStatusError) as error:
            return error.status_code
        return 200


WAYS = [(way, dialect) for way in (ThroughProxy, ThroughSend) for dialect in DIALECTS]
WAYS.remove((ThroughSend, "gemini"))


@pytest.fixture(params=WAYS, ids=lambda each: f"{each[0].__name__}-{each[1]}")
def host(request, refusing):
    """A conversation of some 8,000 tokens, which the provider has accepted."""
    refusing.upstream.objection = lambda _: None
    with refusing.editor() as client:
        way, dialect = request.param
        host = way(refusing, dialect, client)
        for number in range(10):
            host.agent.add_round(800, f"Round {number}.")
        assert host.call() == 200
        host.status, host.told = client.session(host.session_id).status, []
        client.on("warning", host.told.append)
        client.session(host.session_id).watch()
        yield host


def refuse(proxy, mark, message, status=400):
    body = {"error": {"type": "invalid_request_error", "message": message}}
    proxy.upstream.objection = lambda request: mark in json.dumps(request.body) and (status, body)
    proxy.upstream.requests.clear()
    return proxy.upstream.requests


def test_one_empty_400_leaves_the_session_as_large_as_it_was(refusing, host):
    once = iter([(400, None)])
    refusing.upstream.objection = lambda _: next(once, None)
    for _ in range(2):
        host.agent.add_round()
        assert host.call() == 200
    assert refusing.upstream.requests[-1].tokens > 8000
    status = host.status()
    assert status.usage.size >= 199_000 and not status.summaries


def test_a_refused_image_leaves_for_good_and_the_user_is_told_once(refusing, host):
    seen = refuse(refusing, DAMAGED, "Could not process image")
    host.agent.messages += [*host.agent.build.reply("Show me."), host.agent.build.user_with_image("Here.", DAMAGED)]
    for _ in range(2):
        assert host.call() == 200
        host.agent.add_round()
    assert len(seen) == 3 and "Image removed" in seen[-1].text
    until(lambda: host.told)
    assert len(host.told) == 1 and "attachment" in host.told[0]


def test_a_refusal_that_nothing_mends_reaches_the_agent_and_costs_nothing(refusing, host):
    before, seen = host.status().usage, refuse(refusing, "Mend the build", "Invalid request")
    assert host.call() == 400 and 1 < len(seen) <= 13
    assert host.status().usage == before


def test_a_request_past_the_rate_limit_is_made_smaller_until_a_reset(refusing, host):
    def objection(request):
        message = f"Request too large on tokens per min (TPM): Limit 6000, Requested {request.tokens}."
        return request.tokens > 6000 and (429, {"error": {"message": message}})

    def sidecar(command):
        arguments = [SIDECAR, command, host.session_id]
        return subprocess.run(arguments, env=refusing.environment, check=True, capture_output=True, text=True).stdout

    refusing.upstream.objection = objection
    assert host.call() == 200
    assert host.status().usage.size < 6000 and "rate limit" in host.status().learned[0].cause
    if host.agent.dialect == "anthropic":
        assert "LEARNED" in sidecar("status")
        sidecar("reset")
        assert host.status().usage.size >= 199_000


def test_a_conversation_goes_on_after_a_filtered_message(refusing, host):
    seen, build = refuse(refusing, "BADWORD", "Content Exists Risk"), host.agent.build
    host.agent.messages += [*build.reply("Done."), build.user("Say BADWORD.")]
    assert host.call() == 400
    if host.agent.dialect == "anthropic":  # Roles must alternate.
        host.agent.messages += build.reply("I gave no answer.")
    host.agent.messages.append(build.user("Never mind."))
    assert host.call() == 200
    assert "Round 0." in seen[-1].text and "Never mind." in seen[-1].text
    until(lambda: len(host.told) == 2)
    assert "in other words" in host.told[0] and "message" in host.told[1]


def test_an_older_result_that_is_filtered_leaves_for_good(refusing, host):
    seen = refuse(refusing, "BADWORD", "Content Exists Risk")
    host.agent.add_round(10, "BADWORD")
    for _ in range(3):
        host.agent.add_round()
        seen.clear()
        assert host.call() == 200
    assert len(seen) == 1 and "Mend the build" in seen[0].text
