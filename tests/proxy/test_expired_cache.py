"""A pause that outlasts the provider's cache."""

import signal
import time

import pytest

from tests.proxy import rig
from tests.support.host import until

# Nearly due from a fifth of the budget on, so that no request here needs room.
OPTIONS = {"SIDECAR_TRIGGER_PERCENT": "90", "SIDECAR_LEAD_PERCENT": "70", "SIDECAR_SUMMARIZER": "extractive"}


def started(agent, tokens):
    for _ in range(10):
        agent.add_round(tokens)
    assert agent.send().messages == agent.messages
    return agent


@pytest.mark.parametrize(("dialect", "restarts"), [("anthropic", False), ("openai-responses", True)])
def test_after_a_pause_room_is_made_early_only_where_it_is_nearly_due(home, dialect, restarts):
    options = OPTIONS | {"SIDECAR_CACHE_TTL_S": "2"}
    with rig.provider() as upstream, rig.Proxy(home, upstream, "--window", rig.WINDOW, **options) as proxy:
        small, full = (started(proxy.agent(dialect), tokens) for tokens in (100, 700))
        if restarts:
            proxy.signal_daemon(signal.SIGTERM)
        expiry = time.time() + 3
        until(lambda: time.time() > expiry)
        assert len(full.work().text) < len(str(full.messages)) * 0.8
        assert small.work().messages == small.messages


def test_the_daemon_learns_the_lifetime_from_the_agents_request(home):
    cases = [
        ("anthropic", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, 60),
        ("openai-responses", {"prompt_cache_options": {"ttl": "30m"}}, 30),
        ("openai-chat", {"prompt_cache_retention": "24h"}, 24 * 60),
    ]
    with rig.provider() as upstream, rig.Proxy(home, upstream, "--window", rig.WINDOW, **OPTIONS) as proxy:
        for dialect, fields, minutes in cases:
            agent = started(proxy.agent(dialect, **fields), 700)
            with proxy.editor() as editor:
                session = editor.session(proxy.session_of(agent).session_id)
                assert session.prepare(idle_ms=minutes * 60_000).rewrite is None
                assert session.prepare(idle_ms=minutes * 60_000 + 1).rewrite
