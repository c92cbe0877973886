"""Checking, reading, cleaning and editing one message."""

import copy
import json

import pytest

from sidecar.dialects.interface import Edit
from sidecar.dialects.registry import checked, dialect_named
from sidecar.errors import Refusal
from tests.support import checkers
from tests.support.checkers import DIALECTS
from tests.support.checkers.builders import BUILDERS, png

CHAT, CLAUDE, RESPONSES = (BUILDERS[name] for name in DIALECTS[:3])
CALL = ("a", "read", {"path": "x"})
TEXT = CLAUDE.text_part("hi")
RESULT = CLAUDE.result("a", "out")["content"][0]


def assistant(*blocks, **fields):
    return {"role": "assistant", "content": list(blocks)} | fields


@pytest.mark.parametrize(
    ("name", "message", "field", "looks_like"),
    [
        ("openai-chat", CLAUDE.reply(calls=[CALL])[0], "content[0].type", "anthropic"),
        ("openai-chat", CLAUDE.reply("a", thinking="hm")[0], "content[0].type", "anthropic"),
        ("openai-chat", RESPONSES.result("a", "out"), "role", "openai-responses"),
        ("openai-chat", {"role": "tool", "content": "out"}, "tool_call_id", None),
        ("openai-chat", assistant(tool_calls=[{"id": "a"}]), "tool_calls[0].function", None),
        ("openai-chat", {"role": "user", "content": 5}, "content", None),
        ("openai-chat", "hello", None, None),
        ("anthropic", CHAT.result("a", "out"), "role", "openai-chat"),
        ("anthropic", CHAT.reply(calls=[CALL])[0], "tool_calls", "openai-chat"),
        ("anthropic", RESPONSES.user_with_image("a"), "content[0].type", "openai-responses"),
        ("anthropic", assistant(RESULT), "content[0].type", None),
        ("openai-responses", CHAT.user_with_image("a"), "content[0].type", "openai-chat"),
        ("openai-responses", CLAUDE.result("a", "out"), "content[0].type", "anthropic"),
        ("openai-responses", {"type": "function_call", "name": "f"}, "call_id", None),
    ],
)
def test_a_wrong_message_is_refused_with_its_index_field_and_likely_dialect(name, message, field, looks_like):
    with pytest.raises(Refusal, match=r"messages\[7\]") as refusal:
        checked(dialect_named(name), message, 7)
    data = refusal.value.data
    assert (data.reason, data.index, data.field, data.looks_like) == ("invalidParams", 7, field, looks_like)


@pytest.mark.parametrize(
    ("name", "message", "expected"),
    [
        ("openai-chat", {"role": "assistant", "content": "a", "tool_calls": []}, CHAT.reply("a")[0]),
        ("openai-chat", {"role": "assistant", "content": None, "reasoning_content": "hm"}, None),
        ("openai-chat", CHAT.result("a", None), CHAT.result("a", "")),
        ("openai-chat", CHAT.reply(calls=[CALL, CALL])[0], CHAT.reply(calls=[CALL])[0]),
        ("openai-chat", CHAT.reply(calls=[CALL, ("a", "ls", {})])[0], CHAT.reply(calls=[CALL, ("a_2", "ls", {})])[0]),
        ("anthropic", CLAUDE.reply(calls=[CALL, CALL])[0], CLAUDE.reply(calls=[CALL])[0]),
        ("anthropic", assistant({"type": "thinking", "thinking": "h"}, CLAUDE.text_part(" "), TEXT), assistant(TEXT)),
        ("anthropic", CLAUDE.user("\n"), None),
        ("anthropic", CLAUDE.user([TEXT, RESULT]), CLAUDE.user([RESULT, TEXT])),
        ("anthropic", CLAUDE.result("a", [CLAUDE.text_part("")]), CLAUDE.result("a", [])),
        (
            "anthropic",
            CLAUDE.reply(calls=[("a", "f", '{"p')])[0],
            CLAUDE.reply(calls=[("a", "f", {"input": '{"p'})])[0],
        ),
        ("openai-responses", assistant({"type": "output_text", "text": ""}), None),
        ("openai-responses", RESPONSES.result("a", {"ok": 1}), RESPONSES.result("a", '{"ok":1}')),
    ],
)
def test_debris_is_cleaned(name, message, expected):
    assert dialect_named(name).clean(message) == expected


@pytest.mark.parametrize("name", DIALECTS)
def test_a_clean_message_comes_back_itself(name):
    make = BUILDERS[name]
    for message in [make.user("a"), make.user_with_image("a"), *make.reply("a", [CALL], "hm"), make.result("a", "")]:
        assert dialect_named(name).clean(message) is message


@pytest.mark.parametrize("name", DIALECTS)
def test_new_arguments_leave_reasoning_and_unknown_fields_alone(name):
    dialect, reply = dialect_named(name), BUILDERS[name].reply("a", [CALL], "hm")[-1] | {"vendor": [1]}
    original, items = copy.deepcopy(reply), dialect.parse(reply)
    edited = dialect.edit(reply, {len(items) - 1: Edit(arguments=('{"path":"y"}',))})
    assert json.loads(dialect.parse(edited)[-1].calls[0].arguments) == {"path": "y"}
    assert (dialect.parse(edited)[:-1], edited["vendor"], reply) == (items[:-1], [1], original)


@pytest.mark.parametrize("name", DIALECTS)
def test_new_text_keeps_the_media_that_are_not_evicted(name):
    dialect, make = dialect_named(name), BUILDERS[name]
    result = make.result("a", [make.text_part("long"), make.image_part(png(1, 1)), make.image_part(png(2, 2))])
    (item,) = dialect.parse(dialect.edit(result, {0: Edit(text="short", evict={0: "gone"})}))
    assert (item.text, item.call_id, [each.width for each in item.media]) == ("short\ngone", "a", [2])


@pytest.mark.parametrize("name", DIALECTS)
def test_an_unknown_block_is_counted_without_its_base64(name):
    (item,) = dialect_named(name).parse(BUILDERS[name].user([{"type": "new", "a": "b", "c": png(size=900)}]))
    assert (item.text, item.opaque_size) == ('{"type":"new","a":"b","c":"…"}', 900)


def test_server_tool_use_pairs_by_id_and_is_not_the_hosts_to_answer():
    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"encrypted_content": "x" * 99}]}
    call, result = dialect_named("anthropic").parse(assistant(use, found))
    assert {call.kind, result.kind} == {"backend_tool_call"}
    assert (call.calls[0].id, result.call_id, result.opaque_size) == ("s", "s", 99)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("openai-chat", {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}, "tool_calls": None}),
        (
            "openai-chat",
            {"role": "assistant", "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "f", "input": "x"}}]},
        ),
        ("anthropic", CLAUDE.reply(calls=[CALL])[0]),
        ("openai-responses", {"type": "custom_tool_call", "call_id": "a", "name": "f", "input": "free text"}),
        ("openai-responses", {"type": "computer_call", "call_id": "a", "actions": [{"type": "screenshot"}]}),
        ("openai-responses", {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}}),
        ("openai-responses", {"type": "local_shell_call", "call_id": "a", "action": {"command": ["ls"]}}),
        ("openai-responses", {"type": "apply_patch_call", "call_id": "a", "operation": {"path": "x"}}),
        ("openai-responses", {"type": "tool_search_call", "call_id": "a", "arguments": {}, "execution": "client"}),
        ("openai-responses", {"type": "future_call", "call_id": "a", "wish": "x"}),
    ],
)
def test_every_type_of_call_gets_a_filler_that_pairs_with_it(name, message):
    dialect = dialect_named(name)
    (call,) = dialect.parse(checked(dialect, message, 0))[0].calls
    filler = checked(dialect, dialect.result_message(call, "unknown"), 0)
    checkers.check(name, [dialect.user_message("go"), message, filler])
    assert [(item.kind, item.call_id) for item in dialect.parse(filler)] == [("tool_result", call.id)]
    assert dialect.parse(dialect.edit(message, {0: Edit(arguments=(call.arguments,))}))[0].calls == (call,)


@pytest.mark.parametrize(
    ("item", "edit", "text"),
    [
        ({"type": "shell_call_output", "output": [{"stdout": "a", "stderr": "b"}, {"stdout": "c"}]}, Edit("x"), "x"),
        ({"type": "apply_patch_call_output", "status": "failed", "output": "long"}, Edit("x"), "x"),
        ({"type": "computer_call_output", "output": RESPONSES.image_part()}, Edit(evict={0: "gone"}), ""),
    ],
)
def test_special_outputs_shrink_and_keep_their_shape(item, edit, text):
    dialect = dialect_named("openai-responses")
    edited = dialect.edit(item | {"call_id": "a"}, {0: edit})
    (read,) = dialect.parse(edited)
    assert (read.text, read.media, type(edited["output"])) == (text, (), type(item["output"]))


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens": 110, "prompt_tokens_details": {"cached_tokens": 100}}, 110),
        ({"input_tokens": 110, "input_tokens_details": {"cached_tokens": 100}}, 110),
        ({"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": None}, 110),
        ({"prompt_tokens": 110, "cache_read_input_tokens": 100}, 110),
        ({"input_tokens": 300, "iterations": [{"type": "message", "input_tokens": n} for n in (190, 110)]}, 110),
        ({"input_tokens": 300, "server_tool_use": {"web_search_requests": 1}}, None),
        ({"input_tokens": 110, "server_tool_use": {"web_search_requests": 0}}, 110),
        ({"iterations": [{"type": "message", "input_tokens": 9}, {"type": "fallback_message", "input_tokens": 7}]}, 7),
        ({"iterations": [{"type": "message", "input_tokens": 9}, {"type": "compaction", "input_tokens": 7}]}, 9),
        ({"promptTokenCount": 110, "cachedContentTokenCount": 100, "totalTokenCount": 120}, 110),
        ({"usage_metadata": {"prompt_token_count": 110, "cached_content_token_count": 100}}, 110),
        ({"inputTokens": 4, "cacheReadInputTokens": 100, "cacheWriteInputTokens": 6, "totalTokens": 120}, 110),
        ({"prompt_eval_count": 110, "eval_count": 5}, 110),
        ({"prompt_n": 10, "cache_n": 100}, 110),
        ({"input_tokens": 0, "cache_read_input_tokens": 110}, 110),
        ({"prompt_tokens": True, "input_tokens": "9"}, None),
        ({"prompt_tokens": -1}, None),
    ],
)
def test_cached_tokens_count_once(usage, expected):
    assert {dialect_named(name).input_tokens(usage) for name in DIALECTS} == {expected}
