"""Shortened text and arguments that say how to read the rest."""

from collections.abc import Container
from typing import Any

import msgspec

from sidecar.history.items import Call
from sidecar.history.names import distinct_names
from sidecar.history.pointers import pointer
from sidecar.history.tools import arguments_of

_POINTER_CHARS = 70
_STRETCH = 16_000
_SHORTEST_ARGUMENT = 200  # Longer than a path, so that a call still says what it acted on.


def excerpt(text: str, keep: int, item_id: int, *, names: int = 0, log: str = "") -> str:
    """`keep` characters at each end, and up to `names` characters of the names in between. `log` is for `pointer`."""
    if len(text) <= 2 * keep + _POINTER_CHARS + len(log):
        return text
    head, tail, trimmed = text[:keep], text[len(text) - keep :], len(text) - 2 * keep
    index = ""
    if names:
        shown = distinct_names(f"{head} {tail}")
        listed = _names_within(text[keep : keep + min(trimmed, 200 * names)], names, shown)
        index = f" Names in it: {listed}" if listed else ""
    note = f"[… {trimmed:,} characters trimmed; {pointer(item_id, log)} has them.{index}]"
    return f"{head}\n{note}\n{tail}" if keep else note


def _names_within(text: str, most: int, shown: Container[str]) -> str:
    """The first that are not `shown`, in `most` characters. Reads no further than it has to."""
    found: dict[str, None] = {}
    start, listed = 0, ""
    while start < len(text) and len(listed) <= most:
        end = text.find("\n", start + _STRETCH) + 1 or len(text)
        found |= distinct_names(text[start:end])
        start, listed = end, " ".join(name for name in found if name not in shown)
    return listed[:most].rpartition(" ")[0] if len(listed) > most else listed


def short_arguments(call: Call, keep: int, item_id: int, log: str = "") -> str:
    """Still JSON, with the same keys, if it was JSON."""
    value = arguments_of(call)
    if isinstance(value, str):
        return excerpt(call.arguments, keep, item_id, log=log)
    try:
        short = _shortened(value, keep, item_id, log)
        return call.arguments if short == value else min(call.arguments, msgspec.json.encode(short).decode(), key=len)
    except RecursionError:
        return "{}"


def _shortened(value: Any, keep: int, item_id: int, log: str) -> Any:
    if isinstance(value, str):
        return excerpt(value, keep, item_id, log=log) if len(value) > _SHORTEST_ARGUMENT else value
    if isinstance(value, dict):
        return {key: _shortened(each, keep, item_id, log) for key, each in value.items()}
    if isinstance(value, list):
        most = max(keep // 20, 3)
        rest = [f"[… {len(value) - most} more; {pointer(item_id, log)}]"] if len(value) > most else []
        return [*(_shortened(each, keep // min(len(value), most), item_id, log) for each in value[:most]), *rest]
    return value


def clip(text: str, most: int) -> str:
    """One line of at most `most` characters."""
    line = " ".join(text[: 4 * most].split())
    return line if len(line) <= most and len(text) <= 4 * most else line[: max(most - 1, 0)] + "…"
