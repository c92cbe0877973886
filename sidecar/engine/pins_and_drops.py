"""Pins what the host says must stay, and drops what it says must go."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from sidecar.compaction import extractive
from sidecar.compaction.head import shown_pins, write_head
from sidecar.compaction.ledger import forget
from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.engine import reasoning
from sidecar.engine.repair import mend
from sidecar.errors import Refusal
from sidecar.history import ranges, rounds
from sidecar.history.events import Inserted, Pinned, Reduced, Removed, Rewritten
from sidecar.history.items import Entry
from sidecar.history.state import Session
from sidecar_protocol.compactions import Fact, Summary
from sidecar_protocol.sessions import Pin, PinParams

_DROPPED = "[The host removed this result.]"


def require_items(session: Session, item_ids: Sequence[int]) -> None:
    for item_id in item_ids:
        if not ranges.holds(session.history.branch, item_id):
            raise Refusal("invalidParams", f"Item {item_id} is not on the current branch of session {session.id}.")


def pin(draft: Draft, target: str | Entry) -> None:
    """Pins a text, or an item given as its original."""
    if isinstance(target, str):
        if not target.strip():
            raise Refusal("invalidParams", "There is nothing to pin: the text is blank.", field="text")
        new = Pin(target, draft.rules.count(target))
    elif ranges.holds(draft.history.dropped, target.id):
        raise Refusal("invalidParams", f"Item {target.id} was dropped, so it cannot be pinned.")
    else:
        text = "\n".join(item.words for item in target.items if item.kind != "reasoning")
        new = Pin(text.strip(), target.tokens, target.id)
    pins = draft.history.pins
    if any((each.item_id or each.text) == (new.item_id or new.text) for each in pins):
        return
    needed, most = sum(each.tokens for each in (*pins, new)), draft.share(draft.options.pin_percent)
    if needed > most:
        message = f"Pins would take {needed:,} tokens and may take {most:,}. Unpin something, or pin a shorter text."
        raise Refusal("limitExceeded", message, needed=needed, size=most)
    _set_pins(draft, (*pins, new))


def unpin(draft: Draft, params: PinParams) -> None:
    pins = draft.history.pins
    kept = tuple(
        each for each in pins if (each.item_id != params.item_id if params.item_id else each.text != params.text)
    )
    if kept == pins:
        raise Refusal("invalidParams", "That is not pinned. The session's status lists the pins.")
    _set_pins(draft, kept)


def drop(draft: Draft, originals: Sequence[Entry]) -> None:
    """Drops items. A call takes its results along, and a result leaves a stub, so that pairs stay whole."""
    history, before = draft.history, draft.predicted
    ids = {entry.id for entry in originals if not ranges.holds(history.dropped, entry.id)}
    if not ids:
        return
    present = {entry.id for entry in history.messages if entry.id in ids}
    if present:
        draft.emit(Rewritten("drop", draft.first_affected(present, history.entries)))
    for each in rounds.newest_first(list(history.entries), draft.spans):
        if any(entry.id in ids for entry in history.entries[each.start : each.end]):
            _unpair(draft, each, ids)
    with draft.reducing("drop", "the host dropped a part of their reply"):
        entries = list(history.entries)
        led_to_dropped = [a for a, b in pairwise(entries) if a.is_only_reasoning and b.is_reply and b.id in ids]
        reasoning.detach(draft, entries, ids | {entry.id for entry in led_to_dropped})
        draft.remove(entry for entry in led_to_dropped if entry.id not in ids)
        draft.remove([entry for entry in history.preamble if not ids.isdisjoint(entry.sources)])
    draft.emit(Removed(tuple(sorted(ids)), by_host=True))
    draft.emit(Pinned(tuple(each for each in history.pins if each.item_id not in ids)))
    mend(draft)
    summaries = tuple(_without(draft, summary, ids) for summary in history.summaries)
    ledger = forget(history.ledger, originals)
    if (ledger, summaries) != (history.ledger, history.summaries):
        draft.keep_head(ledger, summaries)
    write_head(draft, "drop")
    draft.emit(Reduced("drop", "the host dropped them", before, draft.predicted, ranges.of(ids)))


def _set_pins(draft: Draft, pins: tuple[Pin, ...]) -> None:
    shown = shown_pins(draft)
    draft.emit(Pinned(pins))
    if shown_pins(draft) != shown:
        write_head(draft, "pin")


def _unpair(draft: Draft, each: rounds.Round, ids: set[int]) -> None:
    """Leaves the round whole once `ids` are gone."""
    members = draft.history.entries[each.start : each.end]
    orphaned: dict[int, dict[int, Edit]] = {}
    for exchange in each.exchanges:
        answerer = exchange.answerer
        if answerer and answerer.id in ids and exchange.asker.id not in ids:
            stub = draft.own(draft.dialect.result_message(exchange.call, _DROPPED))
            draft.emit(Inserted(stub, "cleared", draft.history.index_of(answerer.id) or 0))
        elif answerer and answerer.id not in ids and exchange.asker.id in ids:
            orphaned.setdefault(answerer.id, {})[exchange.part] = Edit(remove=True)
    with draft.reducing("drop", "the host dropped the reply that they belong to"):
        for entry in members:
            if entry.id in orphaned:
                draft.edit(entry, orphaned[entry.id], "cleaned")
                _keep_results_together(draft, entry.id)


def _keep_results_together(draft: Draft, entry_id: int) -> None:
    """Moves a steer that has lost the result beside it behind the round's other results."""
    entries, index = draft.history.entries, draft.history.index_of(entry_id)
    if index is None or entries[index].kind == "tool_result":
        return
    end = next((at for at in range(index + 1, len(entries)) if entries[at].kind != "tool_result"), len(entries))
    if end > index + 1:
        draft.emit(Inserted(draft.own(entries[index].decoded()), "notice", end))
        draft.remove([entries[index]])


def _without(draft: Draft, summary: Summary, ids: set[int]) -> Summary:
    """Removes from a summary the lines that quote these items, and the statements that rest on them alone."""

    def kept(facts: tuple[Fact, ...]) -> tuple[Fact, ...]:
        return tuple(fact for fact in facts if ids.isdisjoint(fact.item_ids))

    text = extractive.without_items(summary.text, ids)
    for fact in (*summary.known_facts, *summary.open_questions):
        if fact.item_ids and ids.issuperset(fact.item_ids):
            text = text.replace(fact.text, "")
    return replace(
        summary,
        text=text,
        tokens=draft.rules.count(text),
        known_facts=kept(summary.known_facts),
        open_questions=kept(summary.open_questions),
        evidence_ids=kept(summary.evidence_ids),
    )
