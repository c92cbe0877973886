"""Some agents answer a second read with "unchanged", trusting that the model still sees the first."""

import re

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import rounds, tools
from sidecar.history.items import Item
from sidecar.history.ledger import Ledger
from sidecar.history.pointers import pointer

_UNCHANGED = re.compile(
    r"(?:unchanged|(?:not|n't) (?:been )?(?:changed|modified)|no changes) (?:since|from) .{0,30}?(?:read|view)"
    r"|already (?:been )?read\b|(?:same as|identical to) .{0,20}?(?:last|previous|earlier) read",
    re.IGNORECASE,
)
_LONGEST, _SAID_WITHIN = 1200, 400  # Characters.
_NOTE = "[That earlier text is no longer whole in your context."


def says_unchanged(result: Item) -> bool:
    return len(result.text) <= _LONGEST and _UNCHANGED.search(result.text, 0, _SAID_WITHIN) is not None


def point_to_lost_reads(draft: Draft, ledger: Ledger) -> None:
    """Tells the model how to get the text behind each such answer, where we have taken the earlier read away."""
    entries = draft.history.entries
    if not any(item.kind == "tool_result" and _lacks_note(item) for entry in entries for item in entry.items):
        return
    lost = {use.path: use.read_id for use in ledger.files}
    whole: set[str] = set()
    for each in rounds.exchanges(entries, draft.spans):
        if not (each.answerer and each.result) or tools.kind_of(each.call, draft.options.tool_kinds) in ("edit", "run"):
            continue
        path = next(iter(tools.paths_of(each.call)), each.call.arguments)
        if not says_unchanged(each.result):
            (whole.add if each.answerer.is_intact else whole.discard)(path)
            lost[path] = each.answerer.id
        elif _lacks_note(each.result) and path not in whole and (path in lost or draft.history.summaries):
            _add_note(draft, each.answerer.id, each.part, lost.get(path, 0))


def _lacks_note(result: Item) -> bool:
    return says_unchanged(result) and _NOTE not in result.text


def _add_note(draft: Draft, entry_id: int, part: int, read_id: int) -> None:
    where = f" {pointer(read_id, draft.log_to_quote)} has it. Or read" if read_id > 0 else " Read"
    note = f"{_NOTE}{where} the file again with an offset and a limit, or with a shell command.]"
    if entry := draft.entry(entry_id):
        with draft.reducing("point", "the read that it refers to has left", unsent=draft.is_unsent(entry)):
            draft.edit(entry, {part: Edit(text=f"{entry.items[part].text}\n{note}")}, "trimmed")
