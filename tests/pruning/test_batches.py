import json

from sidecar.history import events as ev
from tests.support.core import Host, prose


def test_pruning_comes_in_rare_batches_and_between_them_the_bytes_only_grow():
    host = Host(window=64_000, prune_above_percent=50, prune_gain_percent=40, prune_keep_percent=10)
    host.user("Fix the build.")
    rewrites = 0
    for n in range(60):
        before = host.prepare()
        host.round(prose(2000, f"output {n}"))
        after = host.prepare()
        rewrites += after.rewrite is not None
        assert after.rewrite or json.dumps(after.messages).startswith(json.dumps(before.messages)[:-1])
    assert 0 < rewrites <= 8 and "prune" in {event.strategy for event in host.logged(ev.Reduced)}
