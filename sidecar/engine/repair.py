"""Repair: making every round complete. It runs where the history is written, never in a read."""

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import rounds
from sidecar.history.events import Inserted

FILLER = "[No result was recorded for this call. Its outcome is unknown: it may or may not have taken effect.]"


def repair(draft: Draft) -> None:
    drop_dangling_reasoning(draft)
    if draft.history.open_calls:
        _fill_open_calls(draft)
    if draft.history.open_server_calls > 0:
        _drop_abandoned_server_calls(draft)


def repair_after_damage(draft: Draft) -> None:
    """A lost line of the log can leave results whose calls are gone."""
    entries = draft.history.entries
    paired = {(each.answerer.id, each.part) for each in rounds.exchanges(entries, draft.spans) if each.answerer}
    with draft.reducing("repair", "results lost their calls"):
        for entry in list(entries):
            results = (part for part, item in enumerate(entry.items) if item.kind == "tool_result")
            if orphans := {part: Edit(remove=True) for part in results if (entry.id, part) not in paired}:
                draft.edit(entry, orphans, "cleaned")
    _fill_open_calls(draft)


def drop_dangling_reasoning(draft: Draft) -> None:
    """Providers reject reasoning that led to nothing, which is what an interrupted reply leaves."""
    entries = draft.history.entries
    while entries and all(item.kind == "reasoning" for item in entries[-1].items):
        with draft.reducing("repair", "the reply ended in its reasoning", unsent=True):
            draft.remove(entries[-1:])


def _fill_open_calls(draft: Draft) -> None:
    for each in list(rounds.newest_first(draft.history.entries, draft.spans)):
        unanswered = [exchange.call for exchange in each.exchanges if exchange.answerer is None]
        for offset, call in enumerate(unanswered):
            draft.emit(Inserted(draft.own(draft.dialect.result_message(call, FILLER)), "filler", each.end + offset))


def _drop_abandoned_server_calls(draft: Draft) -> None:
    """The provider answers its own call in the same reply or the next; after that, or in a new turn, it never will."""
    entries = list(draft.history.entries)
    newest = next(rounds.newest_first(entries, draft.spans), None)
    waiting = newest.start if newest and not any(e.starts_turn for e in entries[newest.end :]) else len(entries)
    answered = {item.call_id for entry in entries for item in entry.items if item.kind == "backend_tool_call"}
    for entry in entries[:waiting]:
        if edits := {
            part: Edit(remove=True)
            for part, item in enumerate(entry.items)
            if item.kind == "backend_tool_call" and any(call.id not in answered for call in item.calls)
        }:
            with draft.reducing("repair", "a server tool's call was never answered"):
                draft.edit(entry, edits, "cleaned")
