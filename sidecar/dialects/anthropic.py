"""Anthropic's Messages."""

from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any, ClassVar

from sidecar.dialects import checks, markers
from sidecar.dialects.anthropic_blocks import ROLE_OF_BLOCK, blocks_of, call_of, clean_block, edit_block, read_message
from sidecar.dialects.anthropic_turns import render
from sidecar.dialects.base import Dialect
from sidecar.dialects.call_ids import ids_within_message
from sidecar.dialects.content import as_parts, without
from sidecar.dialects.interface import BadMessage, Edit, Json, Parts, Request
from sidecar.dialects.models import ModelFacts
from sidecar.history.items import Call, Item
from sidecar_protocol.common import DialectName

_ROLES = ("user", "assistant", "system")
_FOREIGN_PARTS = checks.CHAT_PARTS | checks.RESPONSES_PARTS


class Anthropic(Dialect):
    name: DialectName = "anthropic"
    reply_spans_messages = True
    roles_alternate = True
    system_field: str | None = "system"
    no_tool_calls: ClassVar[Json] = {"tool_choice": {"type": "none"}}

    def check(self, message: Json) -> None:
        checks.check_role(message, _ROLES)
        checks.check_no_chat_calls(message)
        for at, block in checks.check_content(message.get("content"), "content", _FOREIGN_PARTS):
            _check_block(message["role"], block, at)

    def parse(self, message: Json) -> tuple[Item, ...]:
        return read_message(message)

    def clean(self, message: Json) -> Json | None:
        blocks = _with_unique_ids([cleaned for block in blocks_of(message) if (cleaned := clean_block(block))])
        if not blocks:
            return _without_text(message)
        is_clean = isinstance(message["content"], str) or blocks == message["content"]
        return message if is_clean else message | {"content": blocks}

    def is_tolerated(self, message: Json, model: str) -> bool:
        """Tolerates unsigned thinking and blank text from other makers' servers, which want them back."""
        blocks = blocks_of(message)
        if "claude" in model.lower() or not message.get("content") or blocks != message["content"]:
            return False
        is_sound = all(block["type"] in ("text", "thinking") or clean_block(block) == block for block in blocks)
        return is_sound and _with_unique_ids(blocks) is blocks

    def edit(self, message: Json, edits: Mapping[int, Edit]) -> Json | None:
        blocks: list[Json] = []
        for index, block in enumerate(blocks_of(message)):
            edited = edit_block(message["role"], block, edits[index]) if index in edits else [block]
            blocks += edited
            if not edited and (carried := markers.markers_on(block)):
                markers.mark_last(blocks, carried)
        stays_string = isinstance(message.get("content"), str) and len(blocks) == 1
        return self.clean(message | {"content": blocks[0]["text"] if stays_string else blocks})

    def result_message(self, call: Call, text: str) -> Json:
        block = {"type": "tool_result", "tool_use_id": call.id, "content": text}
        return {"role": "user", "content": [block | {"toolset_name": call.toolset} if call.toolset else block]}

    def prompt_tools(self, tools: Any, loaded: str) -> Any:
        def is_deferred(tool: Any) -> bool:
            return (
                isinstance(tool, dict) and tool.get("defer_loading") is True and f'"{tool.get("name")}"' not in loaded
            )

        return [tool for tool in tools if not is_deferred(tool)] if isinstance(tools, list) else tools

    def given_system(self, rendered: Any, transcript: Iterable[Json]) -> Any:
        if not isinstance(rendered, list):
            return rendered
        leading = takewhile(lambda message: message["role"] == "system", map(self.without_markers, transcript))
        moved = [block for message in leading for block in as_parts(message.get("content"))]
        return [block for block in rendered if block not in moved] or None

    def render(self, parts: Parts, facts: ModelFacts) -> Request:
        return render(parts)

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}


def _without_text(message: Json) -> Json | None:
    """Returns a system message that sets something without its content, and None for any other."""
    if message["role"] != "system" or not any(without(message, "role", "content", "clear_at", *markers.KEYS).values()):
        return None
    return message | {"content": []} if message.get("content") else message


def _check_block(role: str, block: Json, at: str) -> None:
    kind = block["type"]
    is_server_call = kind.endswith("_tool_use")
    if (home := "assistant" if is_server_call else ROLE_OF_BLOCK.get(kind, role)) != role:
        raise BadMessage(at + "type", f"can be {kind!r} only where the role is {home}")
    for holder in markers.holders(block):
        if (marker := holder.get("cache_control")) is not None and not isinstance(marker, dict):
            raise BadMessage(at + "cache_control", "must be an object")
    if "tool_use_id" in block or kind == "tool_result":
        checks.check_strings(block, at, "tool_use_id")
    if is_server_call:
        checks.check_strings(block, at, "id")
    elif kind == "tool_use":
        checks.check_strings(block, at, "id", "name")
    elif kind == "tool_result":
        checks.check_content(block.get("content"), at + "content", _FOREIGN_PARTS)


def _with_unique_ids(blocks: list[Json]) -> list[Json]:
    uses = [block for block in blocks if block["type"] == "tool_use"]
    if len(uses) < 2 or len({block["id"] for block in uses}) == len(uses):
        return blocks
    ids = iter(ids_within_message([call_of(block) for block in uses]))
    kept = []
    for block in blocks:
        if block["type"] != "tool_use":
            kept.append(block)
        elif (call_id := next(ids)) is not None:
            kept.append(block | {"id": call_id})
    return kept
