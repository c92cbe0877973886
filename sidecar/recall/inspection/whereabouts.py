"""Where one item is now, and the steps that put it there."""

from collections.abc import Iterator

from msgspec.structs import replace

from sidecar.dialects.registry import parser
from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.events import RESTART, Appended, Retracted
from sidecar.history.items import Entry
from sidecar.history.state import History, Session
from sidecar.recall.inspection import compaction_rows
from sidecar.recall.inspection.lineage import Lineage, Moment, changes_until, moments, step_of
from sidecar.recall.markdown import shortened
from sidecar.storage.files import refusing
from sidecar.storage.originals import Original
from sidecar.storage.store import Store
from sidecar_protocol.inspection import ExplainResult, Place, Reduction

_EXCERPT_CHARS = 600


@refusing("explain the item")
def explain(store: Store, session: Session, item_id: int) -> ExplainResult:
    history, original = session.history, _original(store, session, item_id)
    lineage = Lineage(changes_until(store, session, original.revision - 1))
    appended = entry_of(original.event, parser(session.dialect))
    present = next((entry for entry in history.messages if entry.id == item_id), None)
    summary = next((each for each in history.summaries if ranges.holds(each.source_ids, item_id)), None)
    place = _place(history, item_id, present, is_covered=summary is not None)
    return ExplainResult(
        item_id=item_id,
        place=place,
        kinds=tuple(dict.fromkeys(item.kind for item in appended.items)),
        turn=appended.turn,
        time=original.time,
        revision=original.revision,
        tokens=appended.tokens,
        tokens_now=present.tokens if present else 0,
        pinned=any(pin.item_id == item_id for pin in history.pins),
        excerpt=_excerpt(appended),
        steps=() if place == "rewound" else tuple(_steps(store, session, original, lineage)),
        shown=_excerpt(present) if present and place == "shortened" else None,
        summary=summary if place == "summary" else None,
        rewound_at=_rewound_at(store, session, original, lineage) if place == "rewound" else None,
    )


def _original(store: Store, session: Session, item_id: int) -> Original:
    found = list(store.originals(((item_id, item_id),))) if item_id < session.next_item else []
    if not found:
        message = f"Session {session.id} has no item {item_id}. Its items are: {ranges.span(session.history.branch)}."
        raise Refusal("invalidParams", message, field="itemId")
    return found[0]


def _place(history: History, item_id: int, present: Entry | None, *, is_covered: bool) -> Place:
    if not ranges.holds(history.branch, item_id):
        return "rewound"
    if present:
        return "request" if present.is_intact else "shortened"
    return "summary" if is_covered and not ranges.holds(history.dropped, item_id) else "dropped"


def _steps(store: Store, session: Session, original: Original, lineage: Lineage) -> Iterator[Reduction]:
    """Once the item is under a summary, only a drop concerns it: the later trims are of that summary."""
    item_id = last_item = original.event.id
    is_summarized = False
    for change in changes_until(store, session, original.revision - 1):
        for moment, event in moments(change):
            if not lineage.holds(moment):
                continue
            if isinstance(event, Appended):
                last_item = event.id
            step = step_of(event, change, last_item)
            if step and ranges.holds(step.source_ids, item_id) and (not is_summarized or step.strategy == "drop"):
                is_summarized |= step.trigger is not None
                yield _as_listed(store, session, step) if step.strategy == RESTART else step


def _as_listed(store: Store, session: Session, step: Reduction) -> Reduction:
    """Gives an agent's own compaction the time and sizes of its row. The event has the import's time and our counts."""
    rows = (each.row for each in compaction_rows.find(store, session))
    row = next((row for row in rows if (row.revision, row.source_ids) == (step.revision, step.source_ids)), None)
    return replace(step, time=row.time, before=row.before, after=row.after) if row else step


def _rewound_at(store: Store, session: Session, original: Original, lineage: Lineage) -> int | None:
    appended = Moment(original.revision, original.event.id)
    if not lineage.holds(appended):
        return lineage.left_at(appended)
    for change in changes_until(store, session, original.revision):
        for moment, event in moments(change):
            if isinstance(event, Retracted) and ranges.holds(event.ids, appended.item) and lineage.holds(moment):
                return change.revision
    return None


def _excerpt(entry: Entry) -> str:
    lines = [line for item in entry.items for line in (item.text, *(f"{c.name} {c.arguments}" for c in item.calls))]
    return shortened("\n".join(filter(None, lines)), _EXCERPT_CHARS)
