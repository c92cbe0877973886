"""Dropping what carries nothing."""

from itertools import chain, islice

from sidecar.draft import Draft
from sidecar.history import injected, rounds
from sidecar.history.items import Entry
from sidecar.pruning.stable import clear_results

_WORTH_A_STUB = 400  # Characters.
_LATER_STANDING_PERCENT = 20
_INSTRUCTIONS_COMPARED = 32  # A copy of an older one leaves at the next compaction.


def drop_if_repeated_instructions(draft: Draft, arrived: Entry) -> None:
    if injected.is_instructions(arrived):
        newest_first = chain(reversed(draft.history.entries), reversed(draft.history.preamble))
        earlier = islice(filter(injected.is_instructions, newest_first), _INSTRUCTIONS_COMPARED)
        if any(entry.id != arrived.id and entry.items == arrived.items for entry in earlier):
            with draft.reducing("drop", "the project instructions are already in the request", unsent=True):
                draft.remove([arrived])


def drop_stale(draft: Draft) -> None:
    """Only for when the prefix breaks anyway: reminders that a reply has followed, and results that came again."""
    entries = draft.history.entries
    pinned = {pin.item_id for pin in draft.history.pins}
    last_reply = max((index for index, entry in enumerate(entries) if entry.is_reply), default=0)
    with draft.reducing("drop", "stale reminders"):
        draft.remove(
            entry
            for entry in entries[:last_reply]
            if entry.synthetic == injected.REMINDER and entry.kind in ("user", "system") and entry.id not in pinned
        )
    seen = set()
    with draft.reducing("drop", "a later result is the same"):
        for exchange in reversed(rounds.exchanges(draft.history.entries, draft.spans)):
            entry, result = exchange.answerer, exchange.result
            if entry and result and len(entry.items) == 1 and not result.media and len(result.text) > _WORTH_A_STUB:
                repeated = exchange.call.name, exchange.call.arguments, result.text
                if repeated in seen and entry.id not in pinned:
                    clear_results(draft, entry, {exchange.part: exchange.call.name})
                seen.add(repeated)


def drop_superseded_standing(draft: Draft) -> None:
    """A host that keeps adding system text would fill the window with it. The opening text and the newest stay."""
    later = [entry for entry in draft.history.preamble if entry.turn > 0]
    excess = sum(entry.tokens for entry in later) - draft.share(_LATER_STANDING_PERCENT)
    with draft.reducing("drop", "newer system text has taken its place"):
        for entry in later[:-1]:
            if excess > 0:
                draft.remove([entry])
                excess -= entry.tokens
