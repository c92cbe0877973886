"""A pause that outlasts the lifetime in the agent's request, by the daemon's own clock."""

import signal
import time

import pytest

from tests.proxy import rig
from tests.support.host import until

STATES_TWO_SECONDS = {
    "anthropic": {"cache_control": {"type": "ephemeral", "ttl": "2s"}},
    "openai-responses": {"prompt_cache_options": {"ttl": "2s"}},
}
# Nearly due from a fifth of the budget on, so that no request here needs room.
OPTIONS = {"SIDECAR_TRIGGER_PERCENT": "90", "SIDECAR_LEAD_PERCENT": "70", "SIDECAR_SUMMARIZER": "extractive"}


@pytest.mark.parametrize(("dialect", "restarts"), [("anthropic", False), ("openai-responses", True)])
def test_room_is_made_early_only_where_it_is_nearly_due_and_the_lifetime_is_stated(home, dialect, restarts):
    with rig.provider() as upstream, rig.Proxy(home, upstream, "--window", rig.WINDOW, **OPTIONS) as proxy:
        upstream.extra_fields = ["ttl"]  # No real provider has a lifetime that a test could wait for.
        full, small = (proxy.agent(dialect, **STATES_TWO_SECONDS[dialect]) for _ in range(2))
        silent = proxy.agent(dialect)
        for agent, tokens in ((small, 100), (silent, 700), (full, 700)):
            for _ in range(10):
                agent.add_round(tokens)
            assert agent.send().messages == agent.messages
        if restarts:
            proxy.signal_daemon(signal.SIGTERM)
        expiry = time.time() + 3
        until(lambda: time.time() > expiry)
        assert len(full.work().text) < len(str(full.messages)) * 0.8
        for agent in (small, silent):
            assert agent.work().messages == agent.messages
