"""When a request is too large, and what counts towards that."""

import json

import pytest

from sidecar.history import events as ev
from tests.machine.reference import request_tokens
from tests.support.checkers import DIALECTS
from tests.support.checkers.builders import png
from tests.support.core import Host, prose

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def filled(host, tokens, each=3000):
    host.user("Fix the build.")
    for _ in range(tokens // each):
        host.round(prose(each))
    return host


def triggers(host):
    return [event.record.trigger for event in host.logged(ev.Compacted)]


@pytest.mark.parametrize("pruning", ["stable", "classic", "off"])
def test_one_huge_result_becomes_an_excerpt_with_a_pointer(pruning):
    host = filled(Host(window=128_000, pruning=pruning), 30_000)
    text = f"first line {prose(440_000)} last line"
    (huge,) = host.round(text)
    sent = host.prepare().messages[-1]["content"]
    assert sent.startswith("first line") and sent.endswith("last line") and f"item {huge} " in sent
    assert host.original(huge).items[0].text == text


@every_dialect
def test_parallel_results_are_budgeted_as_a_whole(dialect):
    host = filled(Host(dialect, 200_000, pruning="off"), 150_000, each=15_000)
    host.round(*(prose(25_000, f"part{n}") for n in range(4)))
    request = host.prepare()
    assert request_tokens(request.messages) <= 200_000 and all(f"part{n}" in request.text for n in range(4))


@every_dialect
def test_compaction_works_inside_one_long_turn(dialect):
    host = filled(Host(dialect, 100_000, pruning="off"), 0)
    for _ in range(80):
        host.round(prose(3000))
        request = host.prepare()
        assert request.usage.used < 80_000 and "Fix the build." in request.text
    assert set(triggers(host)) == {"automatic"}
    assert all(event.record.after <= 55_000 for event in host.logged(ev.Compacted))


def test_a_large_fixed_prompt_brings_a_warning_and_no_compactions_that_gain_nothing():
    host = filled(Host(window=32_000, pruning="off"), 6000, each=500)
    assert "cannot shrink" in host.prepare(system=prose(27_000)).warning
    for n in range(10):
        host.user(f"Short question {n}")
        host.prepare()
        host.reply("Short answer.")
    assert len(triggers(host)) == 1


def test_a_smaller_model_takes_effect_at_once():
    host = filled(Host(window=1_000_000, pruning="off"), 300_000, each=15_000)
    host.prepare()
    host.switch("small", 128_000)
    host.user("Go on.")
    request = host.prepare()
    assert request.usage.size == 128_000 >= request_tokens(request.messages) and triggers(host) == ["model_switch"]


def test_tools_and_system_text_count_now_and_later():
    host = filled(Host(window=64_000, pruning="off"), 36_000)
    tools = [host.draft().dialect.tool_definition("bash", prose(25_000), {})]
    host.prepare(system=prose(5000), tools=tools)
    assert 66_000 < host.logged(ev.Compacted)[0].record.before < 67_000
    later = host.prepare()
    assert later.usage.used >= request_tokens(later.messages, later.system, tools) > 30_000


def test_the_room_for_the_reply_is_kept_free():
    request = filled(Host(window=128_000, output=64_000), 70_000).prepare()
    assert request_tokens(request.messages) <= request.usage.size == 64_000


def test_expected_tokens_make_room_ahead():
    host = filled(Host(window=50_000, pruning="off"), 30_000)
    host.prepare()
    assert host.prepare(expect_tokens=20_000).usage.used < 20_000 and triggers(host) == ["event"]


@every_dialect
def test_a_screenshot_costs_what_an_image_does(dialect):
    host = Host(dialect, 32_000)
    message = host.say.user_with_image("What is this?", image := png(1920, 1080, 3_000_000))
    host.append(message)
    request = host.prepare()
    assert request.usage.used < 3000 and image in request.text and not triggers(host)


@pytest.mark.parametrize(("dialect", "model"), [("openai-chat", "mistral"), ("anthropic", "claude-sonnet-4")])
def test_bridges_are_counted(dialect, model):
    host = Host(dialect, model=model)
    for _ in range(10):
        host.reply("Hello.", thinking="Hm")
    for _ in range(20):
        host.append(host.say.user("Go."), host.say.system("Be brief."))
    request = host.prepare()
    assert "Continue." in request.text and request_tokens(request.messages) <= request.usage.used


@every_dialect
def test_shortened_arguments_are_json_with_the_same_keys_and_path(dialect):
    host = filled(Host(dialect, 1200), 0)
    host.reply(calls=[("a", "write", {"path": "src/app.py", "content": prose(2000)})])
    host.result("a", "written")
    host.prepare()
    arguments = json.loads(host.history.entries[1].calls[0].arguments)
    assert list(arguments) == ["path", "content"] and arguments["path"] == "src/app.py"
    assert "item 2 " in arguments["content"]
