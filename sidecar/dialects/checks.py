"""The pieces of a dialect's `check`."""

from collections.abc import Collection
from typing import Any

from sidecar.dialects.content import TEXT_TYPES
from sidecar.dialects.interface import BadMessage, Json

CHAT_PARTS = frozenset({"image_url", "file"})
ANTHROPIC_PARTS = frozenset({"tool_use", "tool_result", "server_tool_use", "redacted_thinking", "image"})
RESPONSES_PARTS = frozenset({"input_text", "output_text", "input_image", "input_file"})


def check_role(message: Json, roles: tuple[str, ...]) -> None:
    if message.get("role") not in roles:
        raise BadMessage("role", f"must be one of {', '.join(roles)}")
    if message.get("parts") and "content" not in message:
        raise BadMessage("parts", "is not a field of this dialect")


def check_strings(holder: Json, path: str, *keys: str) -> None:
    """Raises unless each key holds a string. `path` is that of `holder`, with its dot."""
    for key in keys:
        if not isinstance(holder.get(key), str):
            raise BadMessage(path + key, "must be a string")


def check_no_chat_calls(message: Json) -> None:
    for key in ("tool_calls", "function_call"):
        if message.get(key):
            raise BadMessage(key, "is not a field of this dialect")


def objects(value: Any, path: str) -> list[tuple[str, Json]]:
    """Each object of a list, with its path and a dot."""
    if not isinstance(value, list):
        raise BadMessage(path, "must be a list")
    found = []
    for index, each in enumerate(value):
        if not isinstance(each, dict):
            raise BadMessage(f"{path}[{index}]", "must be an object")
        found.append((f"{path}[{index}].", each))
    return found


def check_content(content: Any, path: str, foreign: Collection[str]) -> list[tuple[str, Json]]:
    """Checks content, and returns its parts as `objects` does. `foreign` is other dialects' part types."""
    if content is None or isinstance(content, str):
        return []
    if not isinstance(content, list):
        raise BadMessage(path, "must be a string or a list")
    parts = objects(content, path)
    for at, part in parts:
        check_strings(part, at, "type")
        kind = part["type"]
        is_signed_thinking = kind == "thinking" and "signature" in part  # Mistral's chat has unsigned ones.
        if kind in foreign or (is_signed_thinking and "redacted_thinking" in foreign):
            raise BadMessage(at + "type", f"cannot be {kind!r} in this dialect")
        if kind in TEXT_TYPES:
            check_strings(part, at, "text")
    return parts
