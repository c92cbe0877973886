"""What a changed array does to the history. The originals stay in the log, where `toRevision` finds them again."""

from collections.abc import Callable, Sequence

from msgspec import Raw

from sidecar.draft import Draft
from sidecar.engine.appending import accepted
from sidecar.engine.array_matching import Print, print_of
from sidecar.history import ranges
from sidecar.history.events import Appended, Retracted, Rewritten


def retract(draft: Draft, item_ids: Sequence[int], rewind: Callable[[Draft, int], None]) -> None:
    """Some hosts change their last message on every step. Only an edit under a summary costs the compaction."""
    history, first = draft.history, item_ids[0]
    summarized = max((last for summary in history.summaries for _, last in summary.source_ids), default=0)
    ids = set(item_ids)
    if first <= summarized or any(entry.id in ids for entry in history.preamble):
        rewind(draft, first)
        return
    leaving = [index for index, entry in enumerate(history.entries) if entry.id in ids]
    turns = history.turns - sum(history.entries[index].starts_turn for index in leaving)
    draft.remove(entry for entry in history.entries[leaving[0] if leaving else 0 :] if leaving and entry.id < 0)
    draft.emit(Retracted(ranges.of(ids), turns), Rewritten("edit", first))


def replace_leading(draft: Draft, messages: Sequence[Raw], prints: Sequence[Print], *, keep_hoisted: bool) -> None:
    """`keep_hoisted`: the array began as our reply, in which later system messages may have moved to the front."""
    system = [entry for entry in draft.history.preamble if entry.kind == "system"]
    hoisted = {print_of(entry.raw) for entry in system if entry.turn} if keep_hoisted else set()
    wanted = [(index, each) for index, each in enumerate(prints) if each not in hoisted]
    opening = [entry for entry in system if not entry.turn]
    if [print_of(entry.raw) for entry in opening] == [each for _, each in wanted]:
        return
    with draft.reducing("replace", "the host replaced the system text", unsent=True):
        draft.remove(opening)
    for at, (index, _) in enumerate(wanted):
        raw, message = accepted(draft, messages[index], index)
        items = draft.read(raw, message)
        item_id, estimated = draft.session.next_item, draft.rules.count.estimated
        draft.emit(
            Appended(item_id, raw, draft.cost(items), draft.history.turns, at=at, leading=True, estimated=estimated)
        )
    draft.emit(Rewritten("system"))
