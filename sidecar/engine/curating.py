"""What the host says must stay, and what must go: pins and drops."""

from collections.abc import Sequence

from msgspec.structs import replace

from sidecar.compaction import extractive
from sidecar.compaction.gathering import forget
from sidecar.compaction.head import shown_pins, write_head
from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.engine import reasoning
from sidecar.errors import Refusal
from sidecar.history import ranges, rounds
from sidecar.history.events import Headed, Inserted, OwnMessage, Pinned, Reduced, Removed, Rewritten
from sidecar.history.items import Entry
from sidecar.history.state import Session
from sidecar_protocol.compactions import Fact, Summary
from sidecar_protocol.sessions import Pin, PinParams

_DROPPED = "[The host removed this result.]"


def require_items(session: Session, item_ids: Sequence[int]) -> None:
    for item_id in item_ids:
        if not ranges.holds(session.history.branch, item_id):
            raise Refusal("invalidParams", f"Item {item_id} is not on the current branch of session {session.id}.")


def require_one_target(params: PinParams) -> None:
    if (params.text is None) == (params.item_id is None):
        raise Refusal("invalidParams", "Give exactly one of text and itemId.")


def pin(draft: Draft, target: str | Entry) -> None:
    """`target` is a text, or an item's original."""
    if isinstance(target, str):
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
        raise Refusal("invalidParams", "That is not pinned. session/status lists the pins.")
    _set_pins(draft, kept)


def drop(draft: Draft, originals: Sequence[Entry]) -> None:
    """A dropped call takes its results along, and a dropped result leaves a stub, so that pairs stay whole."""
    history, before = draft.history, draft.predicted
    ids = {entry.id for entry in originals if not ranges.holds(history.dropped, entry.id)}
    if not ids:
        return
    present = [entry.id for entry in history.messages if entry.id in ids]
    for each in list(rounds.newest_first(history.entries, draft.spans)):
        _unpair(draft, each, ids)
    draft.emit(Removed(tuple(sorted(ids)), by_host=True))
    draft.emit(Pinned(tuple(each for each in history.pins if each.item_id not in ids)))
    if present:
        draft.emit(Rewritten("drop", min(present)))
    if history.head:
        head = tuple(OwnMessage(each.id, each.raw, each.tokens) for each in history.head)
        summaries = tuple(_without(draft, summary, ids) for summary in history.summaries)
        draft.emit(Headed(forget(history.ledger, originals), head, summaries))
        write_head(draft, "drop")
    reasoning.unbind(draft)
    draft.emit(Reduced("drop", "the host dropped them", before, draft.predicted, ranges.of(ids)))


def _set_pins(draft: Draft, pins: tuple[Pin, ...]) -> None:
    shown = shown_pins(draft)
    draft.emit(Pinned(pins))
    if shown_pins(draft) != shown:
        write_head(draft, "pin")
        reasoning.unbind(draft)


def _unpair(draft: Draft, each: rounds.Round, ids: set[int]) -> None:
    replies = [entry for entry in draft.history.entries[each.start : each.end] if entry.is_reply]
    stubs = [ex.call for ex in each.exchanges if ex.answerer and ex.answerer.id in ids and ex.asker.id not in ids]
    for offset, call in enumerate(stubs):
        draft.emit(Inserted(draft.own(draft.dialect.result_message(call, _DROPPED)), "cleared", each.end + offset))
    orphaned: dict[int, dict[int, Edit]] = {}
    for exchange in each.exchanges:
        if exchange.asker.id in ids and exchange.answerer and exchange.answerer.id not in ids:
            orphaned.setdefault(exchange.answerer.id, {})[exchange.part] = Edit(remove=True)
    with draft.reducing("drop", "the host dropped the reply that they belong to"):
        for entry_id, edits in orphaned.items():
            if entry := draft.entry(entry_id):
                draft.edit(entry, edits, "cleaned")
        if any(entry.id in ids for entry in replies):
            kept = [entry for entry in replies if entry.id not in ids]
            draft.remove(entry for entry in kept if all(item.kind == "reasoning" for item in entry.items))


def _without(draft: Draft, summary: Summary, ids: set[int]) -> Summary:
    """Quoted lines name their item and can go. A model's prose does not, and stays."""

    def kept(facts: tuple[Fact, ...]) -> tuple[Fact, ...]:
        return tuple(fact for fact in facts if ids.isdisjoint(fact.item_ids))

    text = extractive.without_items(summary.text, ids)
    return replace(
        summary,
        text=text,
        tokens=draft.rules.count(text),
        known_facts=kept(summary.known_facts),
        open_questions=kept(summary.open_questions),
        evidence_ids=kept(summary.evidence_ids),
    )
