"""Shortens text, arguments and whole entries to excerpts that say how to read the rest."""

from collections.abc import Collection, Container, Sequence
from typing import Any

import msgspec

from sidecar.dialects.interface import Edit, Json
from sidecar.draft import Draft
from sidecar.history.items import Call, Entry, Item, Kind
from sidecar.history.names import distinct_names
from sidecar.history.tools import arguments_of, pointer
from sidecar.pruning.images import media_note

_POINTER_CHARS = 70
_SHORTEST_ARGUMENT = 200  # Longer than a path, so that a call still says what it acted on.

RESULTS: tuple[Kind, ...] = ("tool_result",)
ALL_TEXT: tuple[Kind, ...] = ("tool_result", "assistant", "user", "system")
_NAMES_SHARE = 0.1


def excerpt(text: str, keep: int, item_id: int, *, names: int = 0, log: str = "") -> str:
    """Keeps `keep` characters at each end, and up to `names` characters of the names in between."""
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
    """Lists the first names of `text` that are not `shown`, in `most` characters."""
    listed = " ".join(name for name in distinct_names(text) if name not in shown)
    return listed[:most].rpartition(" ")[0] if len(listed) > most else listed


def short_arguments(call: Call, keep: int, item_id: int, log: str = "") -> str:
    """Shortens a call's arguments. JSON stays JSON, with the same keys."""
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


def shrink(draft: Draft, entry: Entry, most: int, kinds: Collection[Kind], *, evict: bool = False) -> None:
    """Shortens the parts of these kinds, to bring the entry as near to `most` tokens as it gets."""
    parts = {index: item for index, item in enumerate(entry.items) if item.kind in kinds and not item.verbatim}
    lengths = [len(text) for item in parts.values() for text in (item.text, *(call.arguments for call in item.calls))]
    chars = int(sum(lengths) * most / max(entry.tokens, 1))
    message, item_id = entry.decoded(), entry.sources[-1] if entry.sources else entry.id
    short: Json | None = None
    tokens = entry.tokens
    while parts and tokens > most:
        keep = fair_cap(lengths, chars) // 2
        edits = {index: _shortening(draft, item, keep, item_id, evict and not keep) for index, item in parts.items()}
        short = draft.dialect.edit(message, edits)
        tokens = draft.cost(draft.dialect.parse(short)) if short else entry.tokens
        if not keep:
            break
        chars = int(chars * min(0.9, most / tokens))  # Text is not equally dense throughout.
    if tokens < entry.tokens:
        draft.replace(entry.id, short, "trimmed")


def shrink_together(
    draft: Draft, entries: Sequence[Entry], goal: int, kinds: Collection[Kind], *, least: int = 0, evict: bool = False
) -> None:
    """Takes the request down to `goal` by cutting the largest of `entries` to one size, not below `least`."""
    sizes = [entry.tokens for entry in entries]
    most = max(fair_cap(sizes, sum(sizes) - (draft.used - goal)), least)
    for entry in entries:
        if entry.tokens > most:
            shrink(draft, entry, most, kinds, evict=evict)


def fair_cap(sizes: Sequence[int], total: int) -> int:
    """The largest cap under which the sizes add up to at most `total`."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > total:
            return max(total // (len(sizes) - index), 0)
        total -= size
    return max(sizes, default=0)


def _shortening(draft: Draft, item: Item, keep: int, item_id: int, evict: bool) -> Edit:
    names = int(2 * keep * _NAMES_SHARE) if item.kind == "tool_result" else 0
    text = excerpt(item.text, keep - names // 2, item_id, names=names, log=draft.log_to_quote)
    return Edit(
        text=text if text != item.text else None,
        arguments=tuple(short_arguments(call, keep, item_id, draft.log_to_quote) for call in item.calls) or None,
        evict={at: media_note(media, item_id) for at, media in enumerate(item.media)} if evict else None,
    )
