"""The rules of OpenAI's Responses."""

from itertools import groupby

from tests.support.checkers.blocks import count_markers, listed
from tests.support.checkers.openai_chat import check_alternation, is_declaration

INPUT_PARTS = ("input_text", "input_image", "input_file", "input_audio")
OUTPUT_PARTS = ("output_text", "refusal")
FOREIGN_PARTS = ("text", "image", "image_url", "tool_use", "tool_result")
AS_CODEX_DOES = ("local_shell_call_output", "function_call_output")
TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
OUTPUT_FIELDS = {
    "function_call_output": {"output": (str, list)},
    "custom_tool_call_output": {"output": (str, list)},
    "computer_call_output": {"output": dict},
    "shell_call_output": {"output": list},
    "local_shell_call_output": {"output": str},
    "apply_patch_call_output": {"status": str},
    "tool_search_output": {"tools": list},
}


def check(items, system, tools, strict_roles):
    assert items, "no messages"
    assert system is None or isinstance(system, str), "instructions are no string"
    assert count_markers([items, tools]) <= 4, "too many cache markers"
    assert all(isinstance(item.get("id"), str | None) for item in items), "an item id is no string"
    ids = [item["id"] for item in items if item.get("id") and side(item) != "tool"]
    assert len(set(ids)) == len(ids), "duplicate item id"
    waiting, used = {}, set()
    for index, item in enumerate(items):
        kind = type_of(item)
        if kind == "message":
            check_message(index, item)
        elif kind == "compaction_trigger":
            assert index == len(items) - 1, f"{index}: a compaction trigger must be the final item"
        elif kind == "reasoning":
            following = items[index + 1 : index + 2]
            assert following and side(following[0]) == "assistant", f"{index}: reasoning without its following item"
        elif kind.startswith(("program", "multi_agent", "item_reference")) or item.get("execution") == "server":
            continue
        elif side(item) == "tool":
            wanted = waiting.pop(item.get("call_id", item.get("id")), None)
            assert wanted == kind or (wanted, kind) == AS_CODEX_DOES, f"{index}: result without a call"
            for field, types in OUTPUT_FIELDS.get(kind, {}).items():
                assert isinstance(item.get(field), types), f"{index}: {field} has the wrong type"
        elif item.get("call_id") is not None:
            assert item["call_id"] not in used, f"{index}: repeated call id"
            assert len(item["call_id"]) <= 64, f"{index}: call id too long"
            assert kind != "function_call" or isinstance(item["arguments"], str), f"{index}: arguments are no string"
            used.add(item["call_id"])
            waiting[item["call_id"]] = "tool_search_output" if kind == "tool_search_call" else f"{kind}_output"
    unanswered = set(waiting) - {item.get("call_id") for item in items if may_stay_open(item)}
    assert not unanswered, f"call without a result: {unanswered}"
    if strict_roles:
        items = [item for item in items if type_of(item) != "compaction_trigger"]
        turns = [
            item for item in items if "role" not in item or (type_of(item) == "message" and not is_declaration(item))
        ]
        runs = [(role, list(run)) for role, run in groupby(map(side, turns))]
        check_alternation([each for role, run in runs for each in ([role] if role == "assistant" else run)])


def may_stay_open(item):
    return item.get("async") or not type_of(item).endswith(("_call", "_output"))


def type_of(item):
    """It is optional on a message and on a reference."""
    return item.get("type") or (
        "message" if item.keys() & {"role", "content"} or "id" not in item else "item_reference"
    )


def side(item):
    """An item of an unknown type that names no call is the provider's own, as is a named output on its own."""
    kind = type_of(item)
    if kind in TEXT_OUTPUTS and item.get("name") and item.get("call_id") is None:
        return "assistant"
    if kind == "agent_message":
        return "user"
    is_output = kind in OUTPUT_FIELDS or (kind.endswith("_output") and item.get("call_id") is not None)
    return item.get("role") if kind == "message" else "tool" if is_output else "assistant"


def check_message(index, message):
    assert message.get("role") in ("user", "assistant", "system", "developer"), f"{index}: unknown role"
    assert message.get("content"), f"{index}: content is missing"
    wrong = INPUT_PARTS if message["role"] == "assistant" else OUTPUT_PARTS
    for part in listed(message["content"], "any"):
        assert part["type"] not in wrong + FOREIGN_PARTS, f"{index}: part of another dialect or role"
