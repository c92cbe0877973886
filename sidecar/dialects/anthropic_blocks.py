"""One content block of an Anthropic message. Each block is one item."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from sidecar.dialects.content import (
    UNNAMED,
    as_object,
    as_parts,
    as_text,
    edit_content,
    read_content,
    read_unknown,
    read_verbatim,
    without,
    without_blank_text,
)
from sidecar.dialects.interface import Edit, Json
from sidecar.dialects.markers import KEYS
from sidecar.dialects.media import media_of
from sidecar.history.items import UNIQUE, Call, Item, Kind

ROLE_OF_BLOCK = {
    "tool_result": "user",
    "tool_use": "assistant",
    "thinking": "assistant",
    "redacted_thinking": "assistant",
}
COMPACTION = "compaction"
"""The type and the subject of the provider's own summary. The provider ignores all that stands before one."""
_DECLARATIONS = ("mcp_tool_listing", "tool_addition", "tool_removal")
_NO_OUTPUT = "(no output)"


def results_first(blocks: list[Json]) -> list[Json]:
    return sorted(blocks, key=lambda block: block["type"] != "tool_result")


def blocks_of(message: Json) -> list[Json]:
    """Returns a message's blocks in the order of its items. An empty message has one empty text block."""
    blocks = as_parts(message.get("content")) or [{"type": "text", "text": ""}]
    return results_first(blocks) if message["role"] == "user" and len(blocks) > 1 else blocks


def read_message(message: Json) -> tuple[Item, ...]:
    role, blocks = message["role"], blocks_of(message)
    items = [read_block(role, block) for block in blocks]
    if role == "system" and (subject := _directive(message, items)) != UNIQUE:
        return tuple(replace(item, verbatim=True, subject=subject) for item in items)
    if role == "assistant" and all(map(_is_unknown, blocks, items)):
        return tuple(read_verbatim("backend_tool_call", block) for block in blocks)
    return tuple(items)


def _directive(message: Json, items: list[Item]) -> str | None:
    """The subject of a system message that is more than text; None if it soon expires, and empty if it is only text."""
    fields = {key: value for key, value in without(message, "role", "content", *KEYS).items() if value is not None}
    has_blocks, text = any(item.verbatim for item in items), "".join(item.text for item in items)
    if not fields and not has_blocks:
        return UNIQUE
    if fields.get("clear_at") == "next_user_message" and not (has_blocks or fields.get("output_config")):
        return None
    if not text and fields.keys() == {"output_config"} and isinstance(fields["output_config"], dict):
        return f"output_config {sorted(key for key, value in fields['output_config'].items() if value is not None)}"
    return as_text([fields, text])


def _is_unknown(block: Json, item: Item) -> bool:
    """Whether a block of a reply is of a type that we have never heard of, and no half of a pair."""
    is_paired = bool(item.calls) or item.call_id is not None
    return item.kind == "backend_tool_call" and not (
        is_paired or item.verbatim or block["type"] in ("fallback", COMPACTION)
    )


def _with_loaded_tools(result: Item, references: Any) -> Item:
    """Makes a result verbatim if it loads deferred tools, which last only while the request holds it."""
    parts = references if isinstance(references, list) else []
    names = [each.get("tool_name") for each in parts if isinstance(each, dict) and each.get("type") == "tool_reference"]
    return replace(result, verbatim=True, subject=f"tool_reference {as_text(names)}") if names else result


def read_block(role: Kind, block: Json) -> Item:
    if block["type"] == "tool_result":
        failed = block.get("is_error") is True or block.get("status") == "failed"
        result = read_content("tool_result", block.get("content"), block["tool_use_id"], failed)
        result = _with_loaded_tools(result, block.get("content"))
        return replace(result, running=True) if block.get("status") == "running" else result
    if block["type"] == "text" or media_of(block) or (role != "assistant" and "source" in block):
        return read_content(role, [block])
    if role != "assistant":
        return read_verbatim(role, block)
    if block["type"] in _DECLARATIONS:
        return read_verbatim("backend_tool_call", block, read_unknown(block)[0])
    match block["type"]:
        case "compaction" if block.get("content") or block.get("encrypted_content"):  # A failed one has neither.
            return read_verbatim("backend_tool_call", block, COMPACTION)
        case "tool_use":
            return Item("assistant", calls=(call_of(block),))
        case "thinking":
            # The signature is the whole reasoning, encrypted and in base64. The text may be only a summary of it.
            text = as_text(block.get("thinking"))
            return Item(
                "reasoning", text, opaque_size=max(0, len(as_text(block.get("signature"))) - len(text) * 4 // 3)
            )
        case "redacted_thinking":
            return Item("reasoning", opaque_size=len(as_text(block.get("data"))))
    if block["type"].endswith("_tool_use") and isinstance(block.get("id"), str):
        return Item("backend_tool_call", calls=(call_of(block),))
    text, opaque_size = read_unknown(block)
    call_id, content = block.get("tool_use_id"), block.get("content")
    result = Item(
        "backend_tool_call", text, call_id=call_id if isinstance(call_id, str) else None, opaque_size=opaque_size
    )
    return _with_loaded_tools(result, content.get("tool_references")) if isinstance(content, dict) else result


def call_of(block: Json) -> Call:
    name, arguments, toolset = (as_text(block.get(key)) for key in ("name", "input", "toolset_name"))
    return Call(block["id"], name, arguments, block["type"], toolset)


def clean_block(block: Json) -> Json | None:
    match block["type"]:
        case "text":
            return None if _is_blank(block["text"]) else block
        case "thinking":
            return block if block.get("signature") else None
        case "redacted_thinking":
            return block if block.get("data") else None
        case "tool_use" if not block["name"].strip():
            return clean_block(block | {"name": UNNAMED})
        case "tool_use" if not isinstance(block.get("input"), dict):
            return block | {"input": as_object(as_text(block.get("input")))}
        case "tool_result":
            content: Any = _without_nested_turns(without_blank_text(block.get("content"), _is_blank))
            if not content and block.get("is_error"):
                content = _NO_OUTPUT  # An error may not be empty.
            elif content is None and "content" in block:
                content = ""
            return block if content is block.get("content") else block | {"content": content}
    return block


def edit_block(role: Kind, block: Json, edit: Edit) -> list[Json]:
    if edit.remove:
        return as_parts(edit.text)
    if block["type"] == "tool_result":
        block = block | {"tool_use_id": edit.call_id} if edit.call_id else block
        is_changed = edit.text is not None or edit.evict
        return [block | {"content": edit_content(block.get("content"), edit)} if is_changed else block]
    if block["type"] == "tool_use":
        call = block | {"input": as_object(edit.arguments[0])} if edit.arguments else block
        return [*as_parts(edit.text), call]
    if read_block(role, block).kind != role:
        return [block]  # Thinking and the provider's own blocks go whole or not at all.
    blocks: list[Json] = edit_content([block], edit)
    return blocks


def with_ids(message: Json, ids: Mapping[int, str]) -> Json:
    """Gives calls and results new ids, by index of item."""
    blocks = list(blocks_of(message))
    for index, new in ids.items():
        is_call = read_block(message["role"], blocks[index]).calls
        blocks[index] = blocks[index] | {"id" if is_call else "tool_use_id": new}
    return message | {"content": blocks}


def _without_nested_turns(content: Any) -> Any:
    """Turns calls, results and thinking inside a result into text, since it cannot hold them."""
    if not isinstance(content, list) or not any(part["type"] in ROLE_OF_BLOCK for part in content):
        return content
    return [
        {"type": "text", "text": read_unknown(part)[0]} if part["type"] in ROLE_OF_BLOCK else part for part in content
    ]


def _is_blank(text: str) -> bool:
    return not text or text.isspace()
