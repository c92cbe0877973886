"""Models that bind each thinking block to all that precedes it: a rewrite invalidates every later block."""

from collections.abc import Iterable

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history.events import Inserted, Rewritten
from sidecar.history.items import Entry


def is_bound(draft: Draft) -> bool:
    return draft.rules.facts.reasoning == "bound" or draft.session.limits.binds_reasoning


def unbind(draft: Draft) -> None:
    """After this draft's rewrites, strips for good the thinking from the first of them on, and the kept reminders."""
    rewritten = [event.from_item for event in draft.events if isinstance(event, Rewritten)]
    if not rewritten:
        return
    entries, from_item = draft.history.entries, min(rewritten)
    start = next((at for at, entry in enumerate(entries) if entry.id >= from_item), len(entries)) if from_item else 0
    later = entries[start:]
    draft.remove(entry for entry in later if entry.form == "reminder")
    if is_bound(draft):
        strip(draft, later, "the request before it has changed")


def strip_if_outdated(draft: Draft, item_id: int) -> None:
    """A reply that arrives between a rewrite and the next request answers the request from before it."""
    if draft.session.rewrite and is_bound(draft) and (entry := draft.entry(item_id)):
        strip(draft, [entry], "it answers a request from before a rewrite")


def strip(draft: Draft, entries: Iterable[Entry], reason: str) -> None:
    with draft.reducing("strip_reasoning", reason, unsent=True):
        for entry in entries:
            if edits := {part: Edit(remove=True) for part, item in enumerate(entry.items) if item.kind == "reasoning"}:
                draft.edit(entry, edits, "cleaned")


def keep_reminder(draft: Draft) -> None:
    """The reply's thinking will be bound to the reminder too, so it becomes part of the history."""
    if draft.closing is None or not is_bound(draft):
        return
    entries, own = draft.history.entries, draft.own(draft.dialect.user_message(draft.closing))
    if not entries or entries[-1].form != "reminder" or entries[-1].raw != own.message:
        draft.emit(Inserted(own, "reminder", len(entries)))
    draft.closing, draft.closing_tokens = None, 0
