import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.checkers import DIALECTS, BindingModel, extends, unmarked
from tests.support.checkers.builders import BUILDERS

CHAT, CLAUDE, RESPONSES = (BUILDERS[name] for name in DIALECTS[:3])
CALL = ("a", "read", {"path": "x"})
SERVER_CALL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
SERVER_RESULT = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}


def roles(messages):
    return " ".join(message.get("role") or message["type"] for message in messages)


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses"])
def test_the_head_needs_no_bridge_and_the_hosts_messages_stay_as_they_are(sent, name):
    make = BUILDERS[name]
    own = [make.user("one"), make.user("two")]
    preamble = [make.system("be brief"), make.user("project rules")]
    messages, system = sent(name, own, preamble=preamble, head=["summary", "ledger"], closing="note", system="S")
    assert roles(messages) == "system user user user user user user"
    assert (messages[:2], messages[-3:], system) == (preamble, [*own, make.user("note")], "S")


def test_a_head_before_a_reply_needs_no_bridge(sent):
    assert roles(sent("openai-chat", CHAT.reply("hi"), head=["summary"])[0]) == "user assistant"


def test_strict_roles_alternate(sent):
    history = [*CHAT.reply("a"), *CHAT.reply("b", [CALL]), CHAT.result("a", "r"), CHAT.user("c"), CHAT.system("d")]
    preamble = [{"role": "developer", "content": "x"}, CHAT.system("y")]
    messages, _ = sent("openai-chat", history, preamble=preamble, strict=True, closing="e")
    assert roles(messages) == "system user assistant tool assistant user"
    assert [part["text"] for part in messages[-1]["content"]] == ["c", "d", "e"]


def test_anthropic_joins_neighbours_with_results_first(sent):
    first = CLAUDE.result("a", "1")
    first["content"].append(CLAUDE.text_part("steer"))
    history = [*CLAUDE.reply(calls=[CALL]), *CLAUDE.reply(calls=[("b", "ls", {})]), first, CLAUDE.result("b", "2")]
    messages, _ = sent("anthropic", history, closing="note")
    assert roles(messages) == "user assistant user"
    assert [block.get("text", block.get("content")) for block in messages[-1]["content"]] == ["1", "2", "steer", "note"]


def test_anthropic_moves_leading_system_messages_into_system(sent):
    messages, system = sent("anthropic", [CLAUDE.user("hi")], preamble=[CLAUDE.system("two")], system="one")
    assert (messages, system) == ([CLAUDE.user("hi")], [CLAUDE.text_part("one"), CLAUDE.text_part("two")])


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([CLAUDE.user("u"), CLAUDE.system("s"), *CLAUDE.reply("a")], "user system assistant"),
        ([CLAUDE.user("u"), CLAUDE.system("s"), CLAUDE.user("u")], "user system assistant user"),
        ([CLAUDE.user("u"), *CLAUDE.reply("a"), CLAUDE.system("s")], "user assistant user"),
        ([CLAUDE.system("s"), CLAUDE.user("u")], "user"),
    ],
)
def test_anthropic_keeps_a_system_message_only_where_it_may_stand(sent, history, expected):
    assert roles(sent("anthropic", history)[0]) == expected


def test_words_typed_while_a_server_tool_runs_travel_inside_the_result(sent):
    (reply,) = CLAUDE.reply(calls=[CALL])
    reply["content"].insert(0, SERVER_CALL)
    history = [CLAUDE.user("go"), reply, CLAUDE.result("a", "out"), CLAUDE.user("stop")]
    before, _ = sent("anthropic", history)
    after, _ = sent("anthropic", [*history, {"role": "assistant", "content": [SERVER_RESULT]}, CLAUDE.user("more")])
    assert [part["text"] for part in before[-1]["content"][0]["content"]] == ["out", "stop"]
    assert after[:3] == before


@pytest.mark.parametrize("name", ["anthropic", "openai-responses"])
def test_a_reused_call_id_is_renamed_with_its_result(sent, name):
    make = BUILDERS[name]
    history = [make.user("go")]
    for call_id in ("a", "a", "a_2", "x" * 64, "x" * 64):
        history += [*make.reply(calls=[(call_id, "ls", {})]), make.result(call_id, "out")]
    messages, _ = sent(name, history)
    assert messages[:3] == history[:3]
    assert len(messages) == len(history)


@pytest.mark.parametrize("name", ["anthropic", "openai-responses"])
def test_two_messages_of_one_reply_with_the_same_call_id_each_get_a_result(sent, name):
    make = BUILDERS[name]
    messages, _ = sent(name, [make.user("go"), *make.reply(calls=[CALL]) * 2, *[make.result("a", "out")] * 2])
    assert str(messages).count("'a_2'") == 2


def test_responses_leaves_out_reasoning_that_led_to_nothing(sent):
    history = [RESPONSES.user("go"), *RESPONSES.reply(thinking="hm"), RESPONSES.user("stop")]
    assert roles(sent("openai-responses", history)[0]) == "user user"


def test_responses_sends_an_item_id_once(sent):
    reply = {"type": "message", "id": "msg_1", "role": "assistant", "content": "hi"}
    messages, _ = sent("openai-responses", [RESPONSES.user("a"), reply, RESPONSES.user("b"), reply])
    assert [message.get("id") for message in messages] == [None, "msg_1", None, None]


def test_moving_markers_keep_bound_thinking_valid(sent):
    model, history = BindingModel(), [CLAUDE.user("go")]
    for call_id in "abab":
        messages, system = sent("anthropic", history, head=["summary"], system="S", cache_markers="auto")
        reply = CLAUDE.reply(calls=[(call_id, "ls", {})], thinking=model.think(messages, system))
        history += [*reply, CLAUDE.result(call_id, "out"), CLAUDE.user("steer")]
    assert sum(block["type"] == "thinking" for message in messages for block in message["content"]) == 3


def step(make, kind, call_ids, thinking):
    if kind in ("user", "system"):
        return [getattr(make, kind)(f"{kind} words")]
    calls = [(call_id, "ls", {}) for call_id in call_ids]
    return [*make.reply("words", calls, thinking), *(make.result(each, "out") for each in reversed(call_ids))]


STEPS = st.tuples(
    st.sampled_from(["user", "system", "reply", "reply"]),
    st.lists(st.sampled_from(["a", "b", "a_2"]), unique=True),
    st.sampled_from([None, "hm"]),
)


@pytest.mark.parametrize("name", DIALECTS)
@settings(max_examples=120)
@given(steps=st.lists(STEPS, min_size=1, max_size=8), strict=st.booleans(), heads=st.integers(0, 2))
def test_every_request_is_valid_and_extends_the_one_before(sent, name, steps, strict, heads):
    make = BUILDERS[name]
    front = {"preamble": [make.system("rules")], "head": ["summary"] * heads, "strict": strict, "cache_markers": "auto"}
    history, before = [], []
    for each in steps:
        history += step(make, *each)
        after, _ = sent(name, history, **front)
        closed, _ = sent(name, history, closing="the reminder", **front)
        assert extends(name, before, after)
        assert extends(name, after, closed)
        assert "the reminder" in str(unmarked(closed[-1]))
        before = after


@pytest.mark.parametrize(
    ("call_type", "expected"),
    [
        ("apply_patch_call", {"type": "apply_patch_call_output", "status": "completed"}),
        ("local_shell_call", {"type": "function_call_output"}),
    ],
)
def test_a_functions_output_becomes_that_of_its_call_unless_codex_sends_it_so(sent, call_type, expected):
    messages, _ = sent("openai-responses", [{"type": call_type, "call_id": "a"}, RESPONSES.result("a", "done")])
    assert messages[-1] == {"call_id": "a", "output": "done"} | expected
