"""Strips reasoning that a provider would refuse: some models bind each thinking block to all that precedes it."""

from collections.abc import Sequence

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import rounds
from sidecar.history.events import Inserted, Rewritten
from sidecar.history.items import Entry

UNDO = "undo"
"""The reason of a rewrite that brings back an earlier request, whose thinking is as valid as it was."""


def is_bound(draft: Draft) -> bool:
    return draft.rules.facts.reasoning == "bound" or draft.session.limits.binds_reasoning


def unbind(draft: Draft, since: int = 0) -> None:
    """Strips for good the thinking and the kept reminders behind the rewrites in `draft.events[since:]`.

    `engine.decide` does this after every decision, so call it only where a step needs the outcome sooner.
    Under `passthrough` the host answers for its own changes, as it would without us.
    """
    rewrites = (event for event in draft.events[since:] if isinstance(event, Rewritten) and event.reason != UNDO)
    rewritten = [event.from_item for event in rewrites if not (draft.options.passthrough and event.is_hosts_own)]
    if not rewritten:
        return
    entries, from_item = draft.history.entries, min(rewritten)
    start = next((at + 1 for at in reversed(range(len(entries))) if 0 < entries[at].id < from_item), 0)
    later = entries[start:]
    draft.remove(entry for entry in later if entry.form == "reminder")
    if is_bound(draft):
        strip(draft, later, "the request before it has changed")


def on_arrival(draft: Draft, item_id: int) -> None:
    """Strips a new reply's reasoning if a rewrite or a steer came after the request that it answers."""
    session, thought = draft.session, draft.history.open_reasoning
    if thought and draft.entry(thought) is None and (entry := draft.entry(item_id)):
        with draft.reducing("repair", "the reasoning that led to it has left", unsent=True):
            _detach(draft, entry)
    is_outdated = session.rewrite is not None or (session.sent and session.interjected)
    if draft.options.passthrough:
        is_outdated = session.altered
    if is_outdated and is_bound(draft) and (entry := draft.entry(item_id)):
        strip(draft, [entry], "it answers a request that has changed since")


def strip(draft: Draft, entries: Sequence[Entry], reason: str) -> None:
    with draft.reducing("strip_reasoning", reason, unsent=True):
        detach(draft, entries, {entry.id for entry in entries if entry.is_only_reasoning})
        for entry in entries:
            if edits := {part: Edit(remove=True) for part, item in enumerate(entry.items) if item.kind == "reasoning"}:
                draft.edit(entry, edits, "cleaned")


def detach(draft: Draft, entries: Sequence[Entry], leaving: set[int]) -> None:
    """Frees the messages that a reasoning message led to, if that is `leaving` and they are not."""
    is_loose = False
    for entry in entries:
        if rounds.is_interjection(entry):
            continue
        if entry.is_only_reasoning or not entry.is_reply:
            is_loose = entry.is_reply and entry.id in leaving
        elif is_loose and entry.id not in leaving:
            _detach(draft, entry)


def _detach(draft: Draft, entry: Entry) -> None:
    message = entry.decoded()
    if (detached := draft.dialect.detached(message)) is not message:
        draft.replace(entry.id, detached, "cleaned" if entry.is_intact else entry.form)


def keep_reminder(draft: Draft) -> None:
    """Stores the closing reminder in the history, where the reply's thinking will be bound to it."""
    if draft.closing is None or not is_bound(draft):
        return
    entries, own = draft.history.entries, draft.own(draft.dialect.user_message(draft.closing))
    if not entries or entries[-1].form != "reminder" or entries[-1].raw != own.message:
        draft.emit(Inserted(own, "reminder", len(entries)))
    draft.closing, draft.closing_tokens = None, 0
