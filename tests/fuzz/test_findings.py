"""What fuzzing has found, cut down to the messages that matter."""

import pytest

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


def test_a_reference_needs_no_type(host):
    host.append({"id": "msg_1"})
    assert host.prepare().messages[-1] == {"id": "msg_1"}
