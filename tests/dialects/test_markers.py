import pytest

from sidecar.dialects.interface import Edit
from sidecar.dialects.registry import dialect_named
from tests.support.checkers.builders import BUILDERS

CLAUDE = BUILDERS["anthropic"]
ANTHROPIC = dialect_named("anthropic")
MARKER = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def user(text, marker=MARKER):
    return {"role": "user", "content": [{"type": "text", "text": text} | marker]}


def marked(messages):
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    return [block.get("text") for block in blocks if block.get("cache_control")]


def talk(*texts):
    return [CLAUDE.user(text) if n % 2 == 0 else CLAUDE.reply(text)[0] for n, text in enumerate(texts)]


@pytest.mark.parametrize("name", ["anthropic", "openai-chat"])
@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        ({}, "2345"),
        ({"system": user("S")["content"], "tools": [{"name": "t"} | MARKER]}, "45"),
        ({"settings": MARKER}, "345"),
    ],
)
def test_only_the_newest_markers_are_forwarded(sent, name, frame, expected):
    assert marked(sent(name, [user(text) for text in "012345"], **frame)[0]) == list(expected)


def test_a_host_without_markers_gets_them_on_both_request_ends_and_the_stable_front(sent):
    history, system = talk("a", "b", "c", "d", "e"), [CLAUDE.text_part("S")]
    options = {"head": ["summary", "ledger"], "closing": "note", "cache_markers": "auto"}
    messages, sent_system = sent("anthropic", history, system=system, **options)
    assert (marked(messages), sent_system) == (["summary", "c", "e"], [system[0] | MARKER])


def test_markers_are_not_placed_when_the_host_forbids_it_or_places_its_own(sent):
    history = talk("a", "b", "c")
    assert sent("anthropic", history)[0] == history
    assert sent("anthropic", history, system=user("S")["content"], cache_markers="auto")[0] == history


def test_markers_lost_to_a_compaction_are_replaced_with_the_hosts_kind(sent):
    messages, _ = sent("anthropic", talk("a"), head=["ledger"], system=user("S", HOUR)["content"], cache_markers="auto")
    assert messages[0]["content"][-1] == user("a", HOUR)["content"][0]


def test_thinking_never_carries_a_marker(sent):
    (reply,) = CLAUDE.reply("b", thinking="hm")
    reply["content"][0] |= MARKER
    assert marked(sent("anthropic", [CLAUDE.user("a"), reply])[0]) == []


def test_a_calls_argument_of_the_same_name_is_no_marker():
    (reply,) = CLAUDE.reply(calls=[("a", "http", MARKER)])
    assert ANTHROPIC.without_markers(reply) == reply


@pytest.mark.parametrize(
    ("ours", "hosts", "expected"),
    [
        (user("a"), user("a", {}), user("a", {})),
        (user("short", {}), user("long", HOUR), user("short", HOUR)),
        (CLAUDE.user("a"), user("a"), user("a")),
        (user("a", {}), {"role": "user", "content": [CLAUDE.text_part(""), *user("a")["content"]]}, user("a")),
    ],
)
def test_a_message_takes_the_markers_of_the_hosts_newer_copy(ours, hosts, expected):
    assert ANTHROPIC.with_markers_of(ours, hosts) == expected


@pytest.mark.parametrize("edit", [Edit(remove=True), Edit(evict={0: "gone"})])
def test_a_marker_survives_the_loss_of_its_block(edit):
    message = CLAUDE.user_with_image("look")
    message["content"][1] |= MARKER
    assert len(marked([ANTHROPIC.edit(message, {1: edit})])) == 1


def test_a_gateways_claude_gets_markers_only_if_they_are_always_wanted(sent):
    chat = BUILDERS["openai-chat"]
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "c", "content": "d"}
    history = [chat.user("a"), {"role": "assistant", "content": None, "tool_calls": [call]}, result]
    front = {"preamble": [{"role": "system", "content": "S"}], "head": ["summary", "ledger"], "closing": "Hurry."}
    messages, _ = sent("openai-chat", history, cache_markers="always", **front)
    assert marked(messages[:4]) == ["S", "summary", "a"]
    assert messages[-2:] == [result | MARKER, {"role": "user", "content": "Hurry."}]
    assert "cache_control" not in str(sent("openai-chat", history, cache_markers="auto", **front))
    assert marked(sent("openai-chat", [user("own"), chat.user("b")], cache_markers="always")[0]) == ["own"]


@pytest.mark.parametrize(("mode", "expected"), [("auto", []), ("always", ["a", "c"])])
def test_under_passthrough_a_host_without_markers_gets_them_only_if_always_wanted(sent, mode, expected):
    assert marked(sent("anthropic", talk("a", "b", "c"), cache_markers=mode, as_given=((1, 3),))[0]) == expected
