"""Cache markers: finding, removing and moving them. The same code serves every dialect."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from msgspec import Raw
from msgspec.json import decode, encode

from sidecar.dialects.interface import Json
from sidecar.history.items import Entry, may_be_marked
from sidecar.history.state import Frame

KEYS = ("cache_control", "prompt_cache_breakpoint")
CAP = 4
DEFAULT: Json = {"cache_control": {"type": "ephemeral"}}
_NESTS = ("content", "output", "tool_calls", "source")
"""Where a marker can sit. A key of the same name in a call's arguments or a tool's schema is the user's data."""
_UNMARKABLE = ("thinking", "redacted_thinking", "mcp_tool_listing", "fallback")
_MAY_BE_MARKED = attrgetter("may_be_marked")


def any_marked(entries: Iterable[Entry]) -> bool:
    """Whether any of the entries may hold a marker."""
    return any(map(_MAY_BE_MARKED, entries))


def holders(value: Any) -> list[Json]:
    """The objects in `value` that can carry a marker, in the order of the prompt."""
    found = []
    if isinstance(value, dict):
        for key in _NESTS:
            if key in value:
                found += holders(value[key])
        found.append(value)
    elif isinstance(value, list):
        for each in value:
            found += holders(each)
    return found


def markers_on(holder: Json) -> Json:
    return {key: holder[key] for key in KEYS if holder.get(key) is not None}


def markers_in(value: Any) -> list[Json]:
    """Lists the markers in a value, in the order of the prompt."""
    return [markers for holder in holders(value) if (markers := markers_on(holder))]


def frame_markers(frame: Frame) -> list[Json]:
    """Lists the markers of the tools, the system text and the settings, which take their slots first."""
    parts = (frame.tools, frame.system, frame.settings)
    return [markers for raw in parts if may_be_marked(raw) for markers in markers_in(decode(raw))]


def without_markers(value: Any) -> Any:
    if isinstance(value, list):
        return [without_markers(each) for each in value]
    if isinstance(value, dict):
        return {k: without_markers(v) if k in _NESTS else v for k, v in value.items() if k not in KEYS}
    return value


def with_markers_of(message: Json, marked: Json) -> Json:
    """Gives `message` the markers of `marked`. Where the blocks differ, a list's go to its last block."""
    result: Json = without_markers(message)
    _copy_markers(marked, result)
    return result


def mark_last(blocks: list[Any], markers: Json) -> bool:
    """Replaces the last block that can carry a marker with a marked copy. False if there is none."""
    for index in reversed(range(len(blocks))):
        if isinstance(blocks[index], dict) and blocks[index].get("type") not in _UNMARKABLE:
            blocks[index] = blocks[index] | markers
            return True
    return False


def keep_newest(messages: list[Raw], slots: int) -> list[Json]:
    """Takes all but the newest `slots` markers off `messages`, in place. Returns those that stay, oldest first."""
    kept: list[Json] = []
    for index in reversed([index for index, raw in enumerate(messages) if may_be_marked(raw)]):
        message, changed = decode(messages[index]), False
        for holder in reversed([holder for holder in holders(message) if markers_on(holder)]):
            if len(kept) < slots and holder.get("type") not in _UNMARKABLE:
                kept.insert(0, markers_on(holder))
            else:
                changed = True
                for key in KEYS:
                    holder.pop(key, None)
        if changed:
            messages[index] = Raw(encode(message))
    return kept


def _copy_markers(source: Any, target: Any) -> None:
    if isinstance(source, dict) and isinstance(target, dict):
        target |= markers_on(source)
        for key in _NESTS:
            if isinstance(target.get(key), str) and isinstance(source.get(key), list) and markers_in(source[key]):
                target[key] = _as_parts(target[key], source[key])
            _copy_markers(source.get(key), target.get(key))
    elif isinstance(source, list) and isinstance(target, list):
        if _types(source) == _types(target):
            for pair in zip(source, target, strict=True):
                _copy_markers(*pair)
        elif markers := markers_in(source):
            mark_last(target, markers[-1])


def _as_parts(text: str, like: list[Any]) -> str | list[Json]:
    """Turns a string into a list of one part, which can carry a marker."""
    kind = next((kind for kind in _types(like) if kind in ("input_text", "output_text")), "text")
    return [{"type": kind, "text": text}] if text.strip() else text


def _types(blocks: list[Any]) -> list[Any]:
    return [block.get("type") if isinstance(block, dict) else None for block in blocks]
