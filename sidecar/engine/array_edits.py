"""What a changed array does to the history. The originals stay in the log, where `toRevision` finds them again."""

from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile

from msgspec import Raw, Struct
from msgspec.structs import replace

from sidecar.compaction.head import write_head
from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.engine import curating
from sidecar.engine.arrivals import accepted
from sidecar.engine.fingerprints import Print, print_of
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.events import Appended, Pinned, Retracted, Rewritten
from sidecar.history.items import Entry
from sidecar_protocol.common import IdRanges


class Past(Struct, frozen=True):
    """What only the log knows. `rewind` takes a draft back to just before an item."""

    originals: Callable[[IdRanges], Iterable[Appended]]
    rewind: Callable[[Draft, int], None]


def retract(draft: Draft, body_ids: Sequence[int], kept: int, past: Past, *, needs_task: bool = False) -> None:
    """Takes back all but the first `kept` items.

    Some hosts change their last message on every step, so only an edit under a summary costs the compaction.
    With `needs_task` no new prompt follows, so a compaction that took one of these items for the task is undone too.
    """
    history, first, ids = draft.history, body_ids[kept], set(body_ids[kept:])
    summarized = max((last for summary in history.summaries for _, last in summary.source_ids), default=0)
    held = history.entries[: bool(history.summaries)]  # A summary quotes the task, which stays in the request too.
    has_task = any(entry.starts_turn and entry.id not in ids for entry in history.entries)
    lost_task = needs_task and bool(history.summaries) and not has_task
    if first <= summarized or lost_task or any(entry.id in ids for entry in (*history.preamble, *held)):
        system = [entry.raw for entry in leading_entries(draft, body_ids)]
        _rewind(draft, first, past)
        replace_leading(draft, system, list(map(print_of, system)), body_ids, keep_hoisted=False)
        return
    (original,) = past.originals(ranges.of([first]))
    own = dropwhile(lambda entry: entry.id not in ids, history.entries)
    draft.remove(entry for entry in own if entry.id < 0)
    pins, ledger = history.pins, history.ledger
    draft.emit(Retracted(ranges.of(ids), original.turn - original.starts_turn), Rewritten("edit", first))
    names = tuple(name for name in ledger.names if name.item_id not in ids)  # Pruning indexes items of the tail.
    if names != ledger.names or (history.head and pins != history.pins):
        write_head(draft, "edit", replace(ledger, names=names))


def _rewind(draft: Draft, item_id: int, past: Past) -> None:
    """An edit takes back messages, and not what the host has since dropped or pinned."""
    dropped, pins = draft.history.dropped, draft.history.pins
    past.rewind(draft, item_id)
    branch, parse = draft.history.branch, parser(draft.session.dialect)
    revived = ranges.without(ranges.common(dropped, branch), draft.history.dropped)
    curating.drop(draft, [entry_of(original, parse) for original in past.originals(revived)])
    pins = tuple(pin for pin in pins if pin.item_id is None or ranges.holds(branch, pin.item_id))
    if pins != draft.history.pins:
        draft.emit(Pinned(pins))
        write_head(draft, "pin")


def replace_leading(
    draft: Draft, messages: Sequence[Raw], prints: Sequence[Print], body_ids: Sequence[int], *, keep_hoisted: bool
) -> None:
    """`keep_hoisted`: the array began as our reply, in which the body's system messages may have moved to the front."""
    opening = leading_entries(draft, body_ids)
    hoisted = {print_of(entry.raw) for entry in draft.history.preamble if keep_hoisted and entry not in opening}
    wanted = [(index, each) for index, each in enumerate(prints) if each not in hoisted]
    if [print_of(entry.raw) for entry in opening] == [each for _, each in wanted]:
        return
    with draft.reducing("replace", "the host replaced the system text", unsent=True):
        draft.remove(opening)
    for at, (index, _) in enumerate(wanted):
        raw, _, items = accepted(draft.dialect, messages[index], index)
        item_id, estimated = draft.session.next_item, draft.rules.count.estimated
        draft.emit(
            Appended(item_id, raw, draft.cost(items), draft.history.turns, at=at, leading=True, estimated=estimated)
        )
    draft.emit(Rewritten("system"))


def leading_entries(draft: Draft, body_ids: Sequence[int]) -> list[Entry]:
    """The system messages that stood at the head of the host's array."""
    return [entry for entry in draft.history.preamble if entry.id > 0 and entry.id not in body_ids]
