"""Where an arriving tool result belongs. Ids can repeat across turns, so it answers the nearest call with its id."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import rounds
from sidecar.history.events import Headed, OwnMessage, Rewritten
from sidecar.history.items import Entry, Item
from sidecar.history.rounds import Exchange
from sidecar.history.tools import failure_of


class Placement(NamedTuple):
    """`at` is None if no part answers a call in the history. `answers` is by part."""

    at: int | None
    answers: dict[int, Exchange]


def place(draft: Draft, items: tuple[Item, ...]) -> Placement:
    """A message stands in one round: the newest in which it answers anything."""
    parts: dict[str | None, int] = {}
    for part, item in enumerate(items):
        if item.kind == "tool_result":
            parts.setdefault(item.call_id, part)
    for each in rounds.newest_first(draft.history.entries, draft.spans):
        answers = {parts[ex.call.id]: ex for ex in each.exchanges if ex.call.id in parts and ex.result is None}
        if answers:
            return Placement(each.end, answers)
        for exchange in each.exchanges:
            parts.pop(exchange.call.id, None)  # A duplicate; it must not answer an older call with the same id.
        if not parts:
            break
    return Placement(None, {})


def settle(draft: Draft, entry: Entry, placement: Placement) -> None:
    """Removes the fillers that `entry` replaces, and its parts that answer nothing."""
    for exchange in placement.answers.values():
        if exchange.answerer:
            draft.remove([exchange.answerer])
            draft.emit(Rewritten("late_result", exchange.asker.id + 1))
    stray = {
        at: item for at, item in enumerate(entry.items) if item.kind == "tool_result" and at not in placement.answers
    }
    if not stray:
        return
    notices = [notice for item in stray.values() if (notice := _late_notice(draft, entry, item))]
    with draft.reducing("repair", "a result answers no open call", unsent=True):
        if notices and not placement.answers:
            draft.replace(
                entry.id, draft.dialect.user_message("\n\n".join([*notices, entry.text_of("user")]).strip()), "notice"
            )
        else:
            edits = {part: Edit(remove=True) for part in stray}
            draft.replace(entry.id, draft.dialect.edit(msgspec.json.decode(entry.raw), edits), "cleaned")


def _late_notice(draft: Draft, entry: Entry, result: Item) -> str | None:
    """For the result of a call that was compacted while its outcome was unknown. The ledger learns the outcome."""
    ledger = draft.history.ledger
    command = next(
        (each for each in reversed(ledger.commands) if each.call_id and each.call_id == result.call_id), None
    )
    if command is None:
        return None
    failure = failure_of(result)
    known = replace(
        command, outcome="ok" if failure is None else "failed", result_id=entry.id, detail=failure or "", call_id=""
    )
    commands = tuple(known if each is command else each for each in ledger.commands)
    head = tuple(OwnMessage(each.id, each.raw, each.tokens) for each in draft.history.head)
    draft.emit(Headed(replace(ledger, commands=commands), head))
    return f"[Late result of an earlier call, item {command.item_id}: {command.text}]\n{result.text}"
