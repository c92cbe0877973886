"""Bringing entries down to a number of tokens."""

from collections.abc import Collection, Sequence

from sidecar.dialects.interface import Edit, Json
from sidecar.draft import Draft
from sidecar.history.items import Entry, Item, Kind
from sidecar.pruning.excerpts import excerpt, short_arguments
from sidecar.pruning.images import media_note

RESULTS: tuple[Kind, ...] = ("tool_result",)
ALL_TEXT: tuple[Kind, ...] = ("tool_result", "assistant", "user", "system")
_NAMES_SHARE = 0.1


def shrink(draft: Draft, entry: Entry, most: int, kinds: Collection[Kind], *, evict: bool = False) -> None:
    """As near to `most` tokens as shortening the parts of these kinds gets."""
    parts = {index: item for index, item in enumerate(entry.items) if item.kind in kinds and not item.verbatim}
    lengths = [len(text) for item in parts.values() for text in (item.text, *(call.arguments for call in item.calls))]
    chars = int(sum(lengths) * most / max(entry.tokens, 1))
    message, item_id = draft.decoded(entry), entry.sources[-1] if entry.sources else entry.id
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
