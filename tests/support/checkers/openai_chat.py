"""The rules of Chat Completions, and those of the chat templates that want roles to alternate."""

from itertools import pairwise

from tests.support.checkers.blocks import count_markers

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
FOREIGN_PARTS = ("tool_use", "tool_result", "image", "input_text", "output_text", "input_image")


def check(messages, system, tools, strict_roles):
    assert messages, "no messages"
    assert count_markers([messages, system, tools]) <= 4, "too many cache markers"
    waiting = []
    for index, message in enumerate(messages):
        role = message.get("role")
        assert role in ROLES, f"{index}: unknown role"
        check_content(index, message)
        if role in ("tool", "function"):
            answered = message.get("tool_call_id" if role == "tool" else "name")
            assert (role, answered) in waiting, f"{index}: result without a call"
            waiting.remove((role, answered))
        else:
            assert not waiting, f"{index}: call without a result: {waiting}"
            waiting = expected_results(index, message)
    assert not waiting, f"call without a result: {waiting}"
    if strict_roles:
        check_alternation(["tool" if m["role"] == "function" else m["role"] for m in messages if not is_declaration(m)])


def is_declaration(message):
    """Whether a system message holds something other than text, which takes no turn."""
    parts = message["content"] if isinstance(message.get("content"), list) else []
    has_more = message.get("tools") or any("text" not in part for part in parts)
    return message.get("role") in ("system", "developer") and bool(has_more)


def check_content(index, message):
    content = message.get("content")
    if content is None:
        has_call = message.get("tool_calls") or message.get("function_call")
        assert (message["role"] == "assistant" and has_call) or message.get("tools"), f"{index}: content is missing"
    elif isinstance(content, list):
        assert content, f"{index}: empty content list"
        for part in content:
            assert part["type"] not in FOREIGN_PARTS, f"{index}: part of another dialect"
            assert part["type"] != "text" or part["text"], f"{index}: empty text part"
            assert part["type"] != "image_url" or message["role"] == "user", f"{index}: image outside a user message"
    else:
        assert isinstance(content, str), f"{index}: content is no string"


def expected_results(index, message):
    calls = message.get("tool_calls")
    assert calls != [], f"{index}: empty tool_calls"
    for call in calls or []:
        arguments = call["custom"]["input"] if call.get("type") == "custom" else call["function"].get("arguments")
        assert isinstance(arguments, str), f"{index}: arguments are no string"
    expected = [("tool", call["id"]) for call in calls or []]
    assert len(set(expected)) == len(expected), f"{index}: repeated call id"
    legacy = message.get("function_call")
    return expected or ([("function", legacy["name"])] if legacy else [])


def check_alternation(roles):
    turns = roles[1:] if roles[:1] == ["system"] else roles
    assert not {"system", "developer"} & set(turns), "system text after the start"
    assert turns[:1] in ([], ["user"]), "the first turn is not the user's"
    for first, second in pairwise(turns):
        assert (first, second) != ("tool", "user"), "user after tool"
        assert first != second or first == "tool", "roles must alternate"
