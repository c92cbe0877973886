"""The items of OpenAI's Responses that are no message and need no answer from the host."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from sidecar.dialects.content import as_text, read_content, read_unknown, read_verbatim, without
from sidecar.dialects.interface import Json
from sidecar.dialects.responses_tools import PROGRAM, is_content, is_output
from sidecar.history.items import UNIQUE, Call, Item

_STEPS = ("item_reference", "mcp_approval_request", "mcp_approval_response", "compaction_trigger")
_CLOCKS = ("current_time_reminder", "reasoning_deadline")
_LISTS = ("additional_tools", "mcp_list_tools")
_REPORT = re.compile(r"Message Type: (?!NEW_TASK|MESSAGE)")


def read_lone(kind: str, item: Json) -> Item:
    """Reads an item of type `kind`. What is not plainly a step of the conversation stays in force."""
    if kind == "agent_message":
        return _agent_message(item)
    call_id = item.get("call_id") if kind in PROGRAM else None
    if isinstance(call_id, str) and not is_output(item):
        return Item("backend_tool_call", calls=(Call(call_id, "program", as_text(item.get("code")), "program"),))
    if kind in (*_STEPS, *PROGRAM) or (kind.endswith(("_call", "_call_output")) and kind != "tool_search_call"):
        text, opaque_size = read_unknown(item)
        return Item("backend_tool_call", text, call_id=as_text(call_id) or None, opaque_size=opaque_size)
    is_hosts = item.get("role") in ("system", "developer", "user")
    return read_verbatim("system" if is_hosts else "backend_tool_call", item, _subject(kind, item))


def _agent_message(item: Json) -> Item:
    """A task from another agent stays in force. A subagent's report is a step."""
    content = item.get("content")
    read = read_content("user", content) if is_content(content) else read_verbatim("user", item)
    is_from_below = as_text(item.get("author")).startswith(f"{item.get('recipient')}/")
    return replace(read, verbatim=True, subject=None if is_from_below or _REPORT.match(read.text) else UNIQUE)


def _subject(kind: str, item: Json) -> str:
    if kind in _CLOCKS:
        return kind
    if kind in _LISTS:
        return read_unknown(without(item, "id"))[0]
    if kind == "configuration_update" and not item.get("tools"):  # Changes of tools add up.
        return " ".join(sorted(_paths(without(item, "id"), kind)))
    return UNIQUE


def _paths(value: Any, path: str, depth: int = 2) -> Iterator[str]:
    """The names of the settings in an update."""
    if depth and isinstance(value, dict):
        for key, each in value.items():
            yield from _paths(each, f"{path}.{key}", depth - 1)
    else:
        yield path
