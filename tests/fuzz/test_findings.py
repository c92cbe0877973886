"""What fuzzing has found, cut down to the messages that matter."""

import json

import pytest
from msgspec import Raw

from sidecar.dialects.registry import dialect_named
from sidecar.engine.parse_messages import parse_message
from tests.fuzz import frames
from tests.storage.script import refused
from tests.support.core import Host

RESPONSES = "openai-responses"
SHELL_CALL = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
CUSTOM_CALL = {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "*** Begin Patch"}


def holding(role, **part):
    return {"role": role, "content": [part]}


@pytest.fixture
def host():
    host = Host(RESPONSES)
    host.user("Fix INC-42.")
    return host


@pytest.mark.parametrize("call", [SHELL_CALL, CUSTOM_CALL])
def test_an_output_of_another_type_than_its_call_is_sent_in_the_right_one(host, call):
    host.append(call, host.say.result("c", "the outcome"))
    request = host.prepare()
    assert request.messages[-1]["type"] == f"{call['type']}_output" and "the outcome" in request.text


@pytest.mark.parametrize(
    ("dialect", "message", "field"),
    [
        (RESPONSES, {"type": "shell_call_output", "call_id": "c"}, "output"),
        (RESPONSES, {"type": "shell_call_output", "call_id": "c", "output": [1]}, "output"),
        (RESPONSES, {"type": "computer_call_output", "call_id": "c", "output": "text"}, "output"),
        (RESPONSES, {"type": "computer_call", "call_id": 1}, "call_id"),
        (RESPONSES, holding("system", type="output_text", text="a"), "type"),
        (RESPONSES, holding("assistant", type="input_image"), "type"),
        ("anthropic", holding("assistant", type="server_tool_use", name="web_search"), "id"),
        ("anthropic", holding("user", type="server_tool_use", id="s", name="web_search"), "type"),
        ("anthropic", holding("assistant", type="web_search_tool_result", tool_use_id=2), "tool_use_id"),
        ("anthropic", holding("user", type="text", text="a", cache_control="yes"), "cache_control"),
    ],
)
def test_a_message_that_could_never_be_sent_is_refused(dialect, message, field):
    with refused("invalidParams", rf"\.{field} "):
        Host(dialect).append(message)


def test_a_users_message_and_a_reply_may_share_an_id(host):
    search = {"type": "web_search_call", "id": "same"}
    host.append({"role": "user", "content": "Search.", "id": "same"}, search)
    assert [each.get("id") for each in host.prepare().messages].count("same") == 1


def test_an_output_without_the_id_of_its_call_stays_out_of_the_request(host):
    host.append({"type": "shell_call_output", "call_id": None, "output": [{"stdout": "a"}]})
    assert len(host.prepare().messages) == 1


@pytest.mark.parametrize("item", [{"type": "exit", "call_id": None}, {"type": "novel_output", "output": [1.5]}])
def test_an_unknown_item_that_names_no_call_passes_through(host, item):
    host.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAAB"}, item)
    assert host.prepare().messages[-1] == item


@pytest.mark.parametrize("stray", [{"tool_calls": []}, {"function_call": {"name": "f"}}, {"function_call": "é"}])
@pytest.mark.parametrize("content", ["Start.", None])
def test_only_a_reply_is_sent_with_the_fields_of_a_call(stray, content):
    host = Host("openai-chat")
    host.append({"role": "user", "content": content} | stray)
    assert [list(message) for message in host.prepare().messages] == [["role", "content"]]


def test_an_attachment_in_a_leading_system_message_becomes_a_note():
    host = Host("anthropic")
    host.append(holding("system", type="document", source={"type": "base64", "data": "JVBERi0="}))
    host.user("Start.")
    assert [block["text"] for block in host.prepare().system] == ["[An attachment is left out.]"]


def test_a_text_block_with_a_stray_id_is_no_server_result():
    host = Host("anthropic")
    host.user("Start.")
    host.append(holding("assistant", type="text", text="Done.", tool_use_id="b"))
    assert "Done." in host.prepare().text


def test_a_call_with_a_stray_id_is_answered_under_its_own():
    host = Host("anthropic")
    host.user("Start.")
    host.append(holding("assistant", type="tool_use", id="a", name="read", input={}, tool_use_id="b"))
    assert [each["tool_use_id"] for each in host.prepare().messages[-1]["content"]] == ["a"]


@pytest.mark.parametrize("dialect", ["anthropic", RESPONSES])
@pytest.mark.parametrize("call_id", ["", "functions.read:0", "x" * 70])
def test_a_call_id_is_sent_as_its_server_gave_it(dialect, call_id):
    host = Host(dialect)
    host.user("Start.")
    host.reply(calls=[call_id])
    host.result(call_id, "ok")
    assert b"".join(host.draft().render(None).messages).count(b'id":"%b"' % call_id.encode()) == 2


def test_an_image_in_a_chat_reply_is_sent_as_it_is():
    host, reply = Host("openai-chat"), holding("assistant", type="image_url", image_url={"url": "data:,"})
    host.user("Draw.")
    host.append(reply)
    assert json.loads(bytes(host.draft().render(None).messages[-1])) == reply


def test_calls_of_two_types_that_share_an_id_each_get_their_own_type_of_output(host):
    host.append(CUSTOM_CALL, SHELL_CALL)
    assert [each["type"] for each in host.prepare().messages[-2:]] == ["custom_tool_call_output", "shell_call_output"]


def test_a_reference_with_a_stray_call_id_is_no_call(host):
    host.append(reference := {"type": "item_reference", "id": "fc_1", "call_id": "b"})
    assert host.prepare().messages[1:] == [reference]


def test_a_reference_needs_no_type(host):
    host.append({"id": "msg_1"})
    assert host.prepare().messages[-1] == {"id": "msg_1"}


@pytest.mark.parametrize("kind", ["tool_result", "tool_use", "thinking"])
def test_a_block_of_a_turn_inside_a_result_is_sent_as_text(kind):
    host = Host("anthropic")
    host.user("Start.")
    host.reply(calls=["a"])
    host.append(holding("user", type="tool_result", tool_use_id="a", content=[{"type": kind, "note": "kept"}]))
    [part] = host.prepare().messages[-1]["content"][0]["content"]
    assert part["type"] == "text" and json.loads(part["text"]) == {"type": kind, "note": "kept"}


def test_an_unknown_block_that_only_looks_like_a_call_keeps_its_id():
    host, block = Host("anthropic"), {"type": "usertool_use", "id": "a"}
    host.user("Start.")
    host.append(holding("assistant", **block))
    host.reply(calls=["a"])
    assert [each["id"] for each in host.prepare().messages[1]["content"] if "id" in each] == ["a", "a"]


@pytest.mark.parametrize("item", [{"type": "web_search_call"}, {"role": "user", "content": "Go."}])
def test_an_item_id_that_is_no_string_is_not_sent(host, item):
    host.append(item | {"id": 1.5})
    assert host.prepare().messages[-1] == item


def test_a_named_output_may_stand_alone(host):
    host.append(output := {"type": "function_call_output", "name": "notify", "output": "done"})
    assert host.prepare().messages[-1] == output


def test_a_marker_under_an_unknown_field_is_the_hosts_data():
    host = Host(RESPONSES)
    message = {"role": "user", "content": "Go.", "extra": [{"cache_control": {"type": "ephemeral"}}] * 5}
    host.append(message)
    assert json.loads(bytes(host.draft().render(None).messages[0])) == message


def test_a_number_that_no_float_holds_passes_the_frame_and_is_refused_with_its_message():
    message = b'{"role":"user","content":"%b","n":1e999}' % (b"a" * 900)
    frames.run(b'\3{"jsonrpc":"2.0","id":1,"method":"session/append","params":{"messages":[%b]}}' % message)
    with refused("invalidParams", "Message 0 cannot be read: Number out of range"):
        parse_message(dialect_named("openai-chat"), Raw(message), 0)
