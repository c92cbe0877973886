"""The checkers can fail."""

import pytest

from tests.support.checkers import DIALECTS, BindingModel, check, extends
from tests.support.checkers.builders import BUILDERS

CHAT, CLAUDE, RESPONSES, GEMINI = (BUILDERS[name] for name in DIALECTS)
USER, CALL = CHAT.user("go"), ("a", "ls", {})
TEXT, RESULT = CLAUDE.text_part("t"), CLAUDE.result("a", "out")["content"][0]
USE = CLAUDE.reply(calls=[CALL])[0]["content"][0]
MARKER = {"cache_control": {"type": "ephemeral"}}
MARKING = [(name, make) for name, make in BUILDERS.items() if make is not GEMINI]
GO, TWO_CALLS = GEMINI.user("go"), GEMINI.reply(calls=[("ls", "ls", {}), ("cat", "cat", {})])
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def reply(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def one_round(make, call=CALL):
    return [*make.reply(calls=[call]), make.result(call[0], "out")]


BAD = [
    *((name, [], "no messages") for name in DIALECTS),
    *((name, [make.user("go"), *make.reply(calls=[CALL])], "call without") for name, make in BUILDERS.items()),
    *(
        (name, [make.user("go"), *make.reply(calls=[CALL]), make.user("go")], "call without")
        for name, make in BUILDERS.items()
    ),
    *((name, [make.result("a", "out")], "result without") for name, make in BUILDERS.items()),
    *((name, [make.user(None)], "content is missing") for name, make in BUILDERS.items()),
    *((name, [make.user([make.text_part("t") | MARKER] * 5)], "cache markers") for name, make in MARKING),
    ("openai-chat", [USER, *one_round(CHAT), CHAT.result("a", "again")], "result without"),
    ("openai-chat", [USER, reply(TEXT) | {"tool_calls": []}], "empty tool_calls"),
    ("openai-chat", [USER, *CHAT.reply(calls=[CALL, CALL])], "repeated call id"),
    ("openai-chat", [CLAUDE.user_with_image("t")], "another dialect"),
    ("anthropic", [reply(TEXT)], "first turn"),
    ("anthropic", [USER, USER], "alternate"),
    ("anthropic", [CLAUDE.user(" ")], "empty text"),
    ("anthropic", [USER, reply(USE), CLAUDE.user([TEXT, RESULT])], "must come first"),
    ("anthropic", [USER, *one_round(CLAUDE) * 2], "repeated call id"),
    ("anthropic", [USER, *one_round(CLAUDE, ("a:1", "ls", {}))], "malformed call id"),
    ("anthropic", [USER, *one_round(CLAUDE, ("a", "ls", "{}"))], "no object"),
    ("anthropic", [USER, reply({"type": "thinking", "thinking": "t"})], "unsigned"),
    ("anthropic", [USER, reply({"type": "redacted_thinking", "data": "d"} | MARKER)], "marker on thinking"),
    ("anthropic", [CLAUDE.user([TEXT | MARKER, TEXT | HOUR])], "long-lived"),
    ("anthropic", [USER, reply(TEXT), CLAUDE.system("s")], "misplaced system"),
    ("anthropic", [USER, CLAUDE.system("s"), USER], "misplaced system"),
    ("anthropic", [USER, reply({"type": "server_tool_use", "id": "s"}, USE), CLAUDE.user([RESULT, TEXT])], "running"),
    ("anthropic", [USER, reply({"type": "web_search_tool_result", "tool_use_id": "s"})], "server result without"),
    ("openai-responses", [USER, *one_round(RESPONSES) * 2], "repeated call id"),
    ("openai-responses", [USER, *RESPONSES.reply(thinking="hm"), USER], "following item"),
    ("openai-responses", [USER, *RESPONSES.reply("t", thinking="hm") * 2], "duplicate item id"),
    ("openai-responses", [USER, *RESPONSES.reply(calls=[CALL]), RESPONSES.result("a", None)], "wrong type"),
    ("openai-responses", [reply(RESPONSES.text_part("t"))], "another dialect or role"),
    ("gemini", [GO, *TWO_CALLS, GEMINI.result("ls", "out"), GEMINI.result("cat", "out")], "numbers of parts"),
    ("gemini", [GO, *TWO_CALLS, GEMINI.user([GEMINI.result(n, "")["parts"][0] for n in ("cat", "ls")])], "order"),
    ("gemini", one_round(GEMINI), "after a user turn"),
    ("gemini", [GEMINI.user("")], "empty text"),
    ("gemini", [GEMINI.system("s")], "valid role"),
    ("gemini", [GEMINI.user([{"thoughtSignature": "c2ln"}])], "one initialized field"),
]


@pytest.mark.parametrize(("name", "messages", "rule"), BAD)
def test_a_bad_request_is_refused(name, messages, rule):
    with pytest.raises(AssertionError, match=rule):
        check(name, messages)


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses"])
def test_strict_roles_refuse_what_other_models_take(name):
    make = BUILDERS[name]
    for messages in ([USER, USER], [USER, *one_round(make), USER], [USER, make.system("s")], make.reply("t")):
        check(name, messages)
        with pytest.raises(AssertionError):
            check(name, messages, strict_roles=True)


def test_extending_ignores_markers_and_joins_but_not_words():
    assert extends("anthropic", [CLAUDE.user([TEXT | MARKER])], [CLAUDE.user("t"), reply(TEXT)])
    assert extends("anthropic", [CLAUDE.user("t")], [CLAUDE.user([TEXT, TEXT])])
    assert not extends("anthropic", [CLAUDE.user("t")], [CLAUDE.user("u")])
    assert not extends("anthropic", [CLAUDE.result("a", "long")], [CLAUDE.result("a", "short")])
    assert not extends("openai-chat", [USER, USER], [USER])


def thought_thrice():
    model, messages = BindingModel(), [USER]
    for _ in range(3):
        messages += [reply(model.think(messages, "S"), TEXT), USER]
    return model, messages


def stripped(messages, *indexes):
    return [reply(TEXT) if index in indexes else message for index, message in enumerate(messages)]


@pytest.mark.parametrize("indexes", [(), (1,), (5,), (1, 5), (1, 3, 5)])
def test_an_unbroken_run_of_thinking_is_valid(indexes):
    model, messages = thought_thrice()
    assert model.think(stripped(messages, *indexes), "S")["signature"]


def test_thinking_after_a_change_is_invalid():
    model, messages = thought_thrice()
    made_meanwhile = [*messages, reply(model.think(stripped(messages, 5), "S"), TEXT), USER]
    edited = [CLAUDE.user("other"), *messages[1:]]
    for request in ((stripped(messages, 3), "S"), (edited, "S"), (messages, "T"), (made_meanwhile, "S")):
        with pytest.raises(AssertionError, match="bound to a different conversation"):
            model.accept(*request)
