"""What a request does after a pause that the provider's cache has not outlived."""

import pytest

from sidecar.dialects.cache_lifetime import stated_lifetime
from sidecar.engine import preparing
from sidecar.history import events as ev
from tests.support.checkers.builders import png
from tests.support.core import Host, prose

MINUTE = 60_000
EPHEMERAL = {"type": "ephemeral"}


def marked(**more):
    return {"role": "user", "content": [{"type": "text", "text": "Hi.", "cache_control": EPHEMERAL | more}]}


def filled(percent, dialect="anthropic", **options):
    """A tool loop with much talk, so that pruning would gain too little to break a cache for."""
    host = Host(dialect, 20_000, **{"lead_percent": 10, "prune_above_percent": 50} | options)
    host.user("Fix the build.")
    while host.prepare().usage.used < 200 * percent:
        host.reply(prose(200), calls=[call := f"c{host.session.next_item}"])
        host.result(call, prose(200, call))
    assert not host.logged(ev.Reduced) and not host.history.summaries
    return host


@pytest.mark.parametrize(
    ("prompt", "settings", "seconds"),
    [
        ([marked()], None, 300),
        ([marked(ttl="1h"), marked(ttl="5m")], None, 3600),
        ([], {"cache_control": EPHEMERAL | {"ttl": "1h"}}, 3600),
        ([], {"prompt_cache_options": {"ttl": "30m"}}, 1800),
        ([], {"prompt_cache_options": {"ttl": "30m"}, "prompt_cache_retention": "24h"}, 86_400),
        ([], {"prompt_cache_retention": "in_memory"}, None),
        ([marked(), marked(ttl="long")], None, None),
        ([marked(ttl=["1h"])], {"prompt_cache_options": 3}, None),
        ([{"role": "user", "content": "cache_control"}], {"prompt_cache_key": "5m"}, None),
        ([[{"name": "set", "input_schema": {"cache_control": EPHEMERAL}}]], [], None),
    ],
)
def test_the_lifetime_is_the_longest_that_is_stated(prompt, settings, seconds):
    assert stated_lifetime(prompt, settings) == seconds


@pytest.mark.parametrize(
    ("dialect", "options", "settings", "minutes"),
    [
        ("anthropic", {}, None, 5),
        ("anthropic", {}, {"cache_control": EPHEMERAL | {"ttl": "1h"}}, 60),
        ("anthropic", {"cache_ttl_s": 600}, None, 10),
        ("openai-responses", {}, {"prompt_cache_options": {"ttl": "30m"}}, 30),
        ("openai-chat", {"cache_ttl_s": 120}, None, 2),
    ],
)
def test_a_small_batch_is_pruned_only_once_the_lifetime_is_over(dialect, options, settings, minutes):
    host = filled(55, dialect, **options)
    warm = host.prepare(settings=settings, idle_ms=minutes * MINUTE)
    cold = host.prepare(idle_ms=minutes * MINUTE + 1)
    assert warm.rewrite is None and cold.rewrite and cold.usage.used < 0.8 * warm.usage.used
    assert "cache has expired" in host.logged(ev.Reduced)[0].reason and not host.history.summaries


@pytest.mark.parametrize(("dialect", "options"), [("openai-chat", {}), ("anthropic", {"cache_markers": "forward"})])
def test_no_lifetime_is_guessed(dialect, options):
    assert filled(72, dialect, **options).prepare(idle_ms=10_000 * MINUTE).rewrite is None


@pytest.mark.parametrize(("percent", "compacts"), [(60, False), (72, True)])
def test_without_a_model_a_summary_that_is_nearly_due_is_extracted(percent, compacts):
    host = filled(percent, pruning="off")
    host.prepare(idle_ms=6 * MINUTE)
    assert bool(host.history.summaries) == compacts


def test_a_models_summary_is_used_once_it_is_ready_and_never_waited_for():
    host = filled(72, pruning="off")
    assert host.prepare(None, idle_ms=6 * MINUTE).rewrite is None
    host.answer(preparing.prefire(host.draft()).plan, "The linker is at fault.")
    assert host.prepare(None, idle_ms=4 * MINUTE).rewrite is None
    assert "The linker is at fault." in host.prepare(None, idle_ms=6 * MINUTE).text


@pytest.mark.parametrize(("count", "left"), [(15, 15), (16, 10)])
def test_images_near_their_limit_are_evicted(count, left):
    host = Host("anthropic", 200_000, facts={"max_images": 20})
    for n in range(count):
        host.append(host.say.user_with_image(f"Screen {n}", png()))
        host.reply("Next.")
    host.user("Go on.")
    assert host.prepare().stats.images == count
    assert host.prepare(idle_ms=6 * MINUTE).stats.images == left


@pytest.mark.parametrize(("percent", "is_rewritten"), [(60, False), (72, True)])
def test_under_passthrough_the_request_stays_the_agents_own_until_it_nears_the_trigger(percent, is_rewritten):
    host = filled(percent, passthrough=True, cache_ttl_s=300)
    assert (host.last.messages != host.prepare(idle_ms=6 * MINUTE).messages) == is_rewritten
