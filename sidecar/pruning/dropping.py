"""Dropping what carries nothing."""

from itertools import chain, islice

from sidecar.draft import Draft
from sidecar.history import injected, rounds, standing
from sidecar.history.items import Entry
from sidecar.pruning.stable import clear_results

_WORTH_A_STUB = 400  # Characters.
_INSTRUCTIONS_COMPARED = 32  # A copy of an older one leaves at the next compaction.


def drop_if_repeated_instructions(draft: Draft, arrived: Entry) -> None:
    if injected.is_instructions(arrived):
        newest_first = chain(reversed(draft.history.entries), reversed(draft.history.preamble))
        earlier = islice(filter(injected.is_instructions, newest_first), _INSTRUCTIONS_COMPARED)
        subjects = _subjects(arrived)
        newest = next((e for e in earlier if e.id != arrived.id and not subjects.isdisjoint(_subjects(e))), None)
        if newest and newest.items == arrived.items:
            with draft.reducing("drop", "the project instructions are already in the request", unsent=True):
                draft.remove([arrived])


def _subjects(entry: Entry) -> set[str]:
    return {block.subject for block in standing.blocks_of(entry)}


def drop_stale(draft: Draft) -> None:
    """Only for when the prefix breaks anyway: reminders that a reply has followed, and results that came again."""
    entries = draft.history.entries
    pinned = {pin.item_id for pin in draft.history.pins}
    last_reply = max((index for index, entry in enumerate(entries) if entry.is_reply), default=0)
    staying = pinned | {entry_id for entry_id, _, _ in standing.in_force(draft.history)}
    with draft.reducing("drop", "stale reminders"):
        draft.remove(
            entry
            for entry in entries[:last_reply]
            if entry.synthetic == injected.REMINDER and entry.kind in ("user", "system") and entry.id not in staying
        )
    seen = set()
    with draft.reducing("drop", "a later result is the same"):
        for exchange in reversed(rounds.exchanges(draft.history.entries, draft.spans)):
            entry, result = exchange.answerer, exchange.result
            if (
                entry
                and result
                and len(entry.items) == 1
                and not (result.media or result.verbatim)
                and len(result.text) > _WORTH_A_STUB
            ):
                repeated = exchange.call.name, exchange.call.arguments, result.text
                if repeated in seen and entry.id not in pinned:
                    clear_results(draft, entry, {exchange.part: exchange.call.name})
                seen.add(repeated)
