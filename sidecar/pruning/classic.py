"""The `classic` policy: results age by real turns, and the cut moves with every turn."""

from collections.abc import Callable

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history.items import Entry, Item
from sidecar.pruning.excerpts import excerpt
from sidecar.pruning.images import media_note
from sidecar.pruning.stable import spared

CLEARED = "[Tool result omitted — too old]"


def clear_old(draft: Draft) -> list[Entry]:
    """Clears old results after a user message, however full the window is. Returns the entries as they were."""

    def clearing(entry: Entry, item: Item) -> Edit | None:
        return Edit(text=CLEARED, evict={at: media_note(media, entry.id) for at, media in enumerate(item.media)})

    age = draft.options.prune_clear_turns
    edits = _edits(draft, [entry for entry in _aged(draft, age) if entry.form != "cleared"], clearing)
    with draft.reducing("hard_clear", f"results are {age} or more turns old"):
        for entry, each in edits:
            draft.edit(entry, each, "cleared")
    return [entry for entry, _ in edits]


def trim_old(draft: Draft) -> list[Entry]:
    """Trims old, long results before a request. Returns the entries as they were."""
    options = draft.options

    def trimming(entry: Entry, item: Item) -> Edit | None:
        short = excerpt(item.text, options.prune_keep_chars, entry.id, log=draft.log_to_quote)
        return Edit(text=short) if len(item.text) > options.prune_trim_chars and short != item.text else None

    # The threshold is on the untrimmed size, or each trim would put off the next.
    trimmed = sum(entry.full_tokens - entry.tokens for entry in draft.history.entries if entry.form == "trimmed")
    if draft.used + trimmed <= draft.level(options.prune_above_percent):
        return []
    edits = _edits(draft, [entry for entry in _aged(draft, options.prune_keep_turns) if entry.is_intact], trimming)
    with draft.reducing("soft_trim", f"long results are {options.prune_keep_turns} or more turns old"):
        for entry, each in edits:
            draft.edit(entry, each, "trimmed")
    return [entry for entry, _ in edits]


def _aged(draft: Draft, turns: int) -> list[Entry]:
    newest = draft.history.turns - turns
    return [entry for entry in draft.history.entries if entry.turn <= newest and entry.kind == "tool_result"]


def _edits(
    draft: Draft, entries: list[Entry], rule: Callable[[Entry, Item], Edit | None]
) -> list[tuple[Entry, dict[int, Edit]]]:
    staying = spared(draft) if entries else set()
    found = []
    for entry in entries:
        if entry.id > 0 and entry.id not in staying:
            results = (
                (part, item)
                for part, item in enumerate(entry.items)
                if item.kind == "tool_result" and not item.verbatim
            )
            if edits := {part: edit for part, item in results if (edit := rule(entry, item))}:
                found.append((entry, edits))
    return found
