"""States that come back by a rewind or a fork."""

import pytest

from sidecar.engine.restoring import settle_redaction
from tests.support.core import Host


@pytest.mark.parametrize("go_back", [lambda host: host.rewind(to_turn=2), lambda host: host.fork("fork", to_turn=2)])
def test_thinking_that_a_redaction_altered_does_not_come_back(home, go_back):
    host = Host("anthropic", home=home)
    host.user("Fix the build.")
    host.round("done", thinking="The key is hunter2.")
    host.user("Go on.")
    host.session, _ = host.store.redact(host.session, "hunter2", 0.0)
    host.change(settle_redaction)
    go_back(host)
    assert "The key is" not in host.prepare().text
    host.store.close(host.session)
