"""The rules of Anthropic's Messages. Where its documents disagree, the stricter one holds."""

import re

from tests.support.checkers.blocks import count_markers, listed

THINKING = ("thinking", "redacted_thinking")
FOREIGN_BLOCKS = ("image_url", "input_text", "output_text", "input_image")


def check(messages, system, tools, strict_roles):
    assert messages, "no messages"
    turns = [message for message in messages if not is_setting(message)]
    messages = merged(turns, "system", *["user", "assistant"] * (len(turns) < len(messages)))
    opens_with = [block["type"] for block in listed(messages[0].get("content"))][:1] if messages else []
    assert not messages or messages[0]["role"] == "user" or opens_with == ["compaction"], (
        "the first turn is not the user's"
    )
    assert count_markers([messages, system, tools]) <= 4, "too many cache markers"
    for block in listed(system):
        assert block["type"] == "text" and block["text"].strip(), "system holds more than text"
    check_marker_lives([*(tools or []), *listed(system), *(b for m in messages for b in listed(m.get("content")))])
    ids = [b["id"] for m in messages for b in listed(m.get("content")) if is_call(b)]
    assert len(set(ids)) == len(ids), "repeated call id"
    for index, message in enumerate(messages):
        before = messages[index - 1] if index else {"role": None, "content": []}
        assert message["role"] in ("user", "assistant", "system"), f"{index}: unknown role"
        assert message["role"] != before["role"], f"{index}: roles must alternate"
        assert message.get("content"), f"{index}: content is missing"
        assert not message.get("tool_calls"), f"{index}: field of another dialect"
        for block in listed(message["content"]):
            check_block(index, message["role"], block)
        check_results(index, before, message)
        check_system_place(index, before, message)
    assert not (messages and of_type(messages[-1], "tool_use")), "call without a result"
    check_server_results(messages)


def is_setting(message):
    """A system message that only sets something may stand anywhere."""
    fields = set(message) - {"role", "content"}
    return message["role"] == "system" and not message.get("content") and bool(fields)


def merged(messages, *roles):
    """Neighbours of one of these roles as one turn, which is how the provider reads them."""
    turns = []
    for message in messages:
        if turns and turns[-1]["role"] == message["role"] and message["role"] in roles:
            turns[-1] = turns[-1] | {"content": [*listed(turns[-1]["content"]), *listed(message["content"])]}
        else:
            turns.append(message)
    return turns


def is_call(block):
    return block["type"] == "tool_use" or block["type"].endswith("_tool_use")


def of_type(message, kind):
    return [block for block in listed(message["content"]) if block["type"] == kind]


def check_block(index, role, block):
    kind = block["type"]
    assert kind not in FOREIGN_BLOCKS, f"{index}: block of another dialect"
    assert kind not in ("mcp_tool_listing", "fallback") or not block.get("cache_control"), f"{index}: marker on {kind}"
    if kind == "text":
        assert block["text"].strip(), f"{index}: empty text block"
    elif kind in THINKING:
        assert role == "assistant", f"{index}: thinking outside a reply"
        assert block.get("signature" if kind == "thinking" else "data"), f"{index}: unsigned thinking"
        assert not block.get("cache_control"), f"{index}: cache marker on thinking"
    elif kind == "tool_use":
        assert role == "assistant", f"{index}: call outside a reply"
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", block["id"]), f"{index}: malformed call id"
        assert isinstance(block.get("input"), dict), f"{index}: input is no object"
    elif kind == "tool_result":
        assert role == "user", f"{index}: result outside a user message"
        assert block.get("content") or not block.get("is_error"), f"{index}: empty error"
        for inner in block["content"] if isinstance(block.get("content"), list) else []:
            assert inner["type"] not in ("tool_use", "tool_result", *THINKING), f"{index}: a turn inside a result"
            check_block(index, role, inner)


def check_results(index, before, message):
    called = sorted(block["id"] for block in of_type(before, "tool_use"))
    results, blocks = of_type(message, "tool_result"), listed(message["content"])
    answered = sorted(block["tool_use_id"] for block in results)
    assert set(called) <= set(answered), f"{index}: call without a result"
    assert called == answered, f"{index}: result without a call"
    toolsets = {block["id"]: block.get("toolset_name") for block in of_type(before, "tool_use")}
    assert all(each.get("toolset_name") == toolsets[each["tool_use_id"]] for each in results), f"{index}: wrong toolset"
    assert blocks[: len(results)] == results, f"{index}: results must come first"
    finished = {block.get("tool_use_id") for block in listed(before["content"])}
    if results and any(block["id"] not in finished for block in of_type(before, "server_tool_use")):
        assert blocks == results, f"{index}: text while a server tool is running"


def check_system_place(index, before, message):
    if message["role"] == "system" and before["role"] == "assistant":
        assert "tool_use_id" in listed(before["content"])[-1], f"{index}: misplaced system message"
    assert before["role"] != "system" or message["role"] == "assistant", f"{index}: misplaced system message"


def check_server_results(messages):
    running = set()
    for block in (b for m in messages if m["role"] == "assistant" for b in listed(m["content"])):
        if block["type"].endswith("_tool_use"):
            running.add(block["id"])
        elif "tool_use_id" in block and block["type"] not in ("text", "image", "document", "tool_use", *THINKING):
            assert block["tool_use_id"] in running, "server result without a call"
            running.remove(block["tool_use_id"])


def check_marker_lives(blocks):
    lives = [block["cache_control"].get("ttl", "5m") for block in blocks if block.get("cache_control")]
    assert lives == sorted(lives, key=lambda life: life != "1h"), "a long-lived cache marker after a short-lived one"
