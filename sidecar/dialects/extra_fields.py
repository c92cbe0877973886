"""Finds and removes the fields that a message can do without: one provider's extras, which another may refuse."""

from collections.abc import Collection
from typing import Any

from sidecar.dialects.interface import Json

_NEEDED = frozenset(
    {"role", "type", "content", "text", "refusal", "name", "id", "call_id", "tool_call_id", "tool_use_id", "is_error"}
    | {"tool_calls", "function", "function_call", "custom", "arguments", "input", "output", "source", "detail"}
    | {"image_url", "file", "file_id", "file_data", "file_url", "filename", "input_audio"}
)
_HOLDERS = ("content", "tool_calls", "function", "output")
# Nothing says which fields another type needs.
_PLAIN_TYPES = (
    *(None, "message", "text", "input_text", "output_text", "image", "image_url", "input_image"),
    *("function", "function_call", "function_call_output", "tool_use", "tool_result"),
)


def names_in(value: Any) -> set[str]:
    if isinstance(value, list):
        return {name for each in value for name in names_in(each)}
    if not _is_plain(value):
        return set()
    return {name for name in value if _is_optional(name, value)}.union(*(names_in(value.get(key)) for key in _HOLDERS))


def without(message: Json, names: Collection[str]) -> Json:
    def bare(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(bare, value))
        if not _is_plain(value):
            return value
        kept = (name for name in value if not (name in names and _is_optional(name, value)))
        return {name: bare(value[name]) if name in _HOLDERS else value[name] for name in kept}

    return dict(bare(message))


def _is_plain(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in _PLAIN_TYPES


def _is_optional(name: str, holder: Json) -> bool:
    if name == "name":
        return holder.get("role") not in (None, "function")
    if name == "id":
        return "role" in holder or "call_id" in holder
    return name not in _NEEDED
