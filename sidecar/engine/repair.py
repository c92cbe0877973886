"""Makes every round complete. It runs where the history is written, never in a read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sidecar.dialects.interface import Edit, Json
from sidecar.draft import Draft
from sidecar.engine.results import as_notice
from sidecar.history import rounds
from sidecar.history.events import Inserted, Rewritten
from sidecar.history.items import Entry

FILLER = "[No result was recorded for this call. Its outcome is unknown: it may or may not have taken effect.]"


def repair(draft: Draft) -> None:
    """Fills open calls and drops dangling reasoning, in time that does not grow with the history."""
    drop_dangling_reasoning(draft)
    for each in rounds.newest_first(draft.history.entries, draft.spans) if draft.history.open_calls else ():
        _fill(draft, each)
        if not draft.history.open_calls:
            break
    if draft.history.open_server_calls:
        _pair_server_tools(draft)


def mend(draft: Draft) -> None:
    """Removes the server calls and reasoning that a loss of messages has left alone. Open calls stay open."""
    _pair_server_tools(draft)
    _drop_buried_reasoning(draft)


def repair_after_damage(draft: Draft) -> None:
    """Repairs a history that lost a line of the log, where results may lack their calls or stand apart."""
    draft.emit(Rewritten("recovery"))
    clean_again(draft)
    entries = list(draft.history.entries)
    exchanges = rounds.exchanges(entries, draft.spans)
    paired = {(each.answerer.id, each.part) for each in exchanges if each.answerer}
    open_calls = {each.call.id: each for each in exchanges if each.answerer is None}
    with draft.reducing("repair", "results lost their calls"):
        for entry in entries:
            edits = {}
            for part, item in enumerate(entry.items):
                if item.kind == "tool_result" and (entry.id, part) not in paired:
                    asked = open_calls.get(item.call_id or "")
                    notice = as_notice(item, asked.asker.id, asked.call.name) if asked else None
                    edits[part] = Edit(notice, remove=True)
            if edits:
                draft.edit(entry, edits, "notice")
    for each in rounds.newest_first(draft.history.entries, draft.spans):
        _fill(draft, each)
    mend(draft)


def sendable(draft: Draft, message: Json) -> Json | None:
    """The message without its debris. Under `passthrough`, only debris that is sure to be refused goes."""
    cleaned = draft.dialect.clean(message)
    if cleaned is message or not draft.options.passthrough:
        return cleaned
    return message if draft.dialect.is_tolerated(message, draft.session.profile.model.name) else cleaned


def clean_again(draft: Draft) -> None:
    """Cleans messages that were changed in the log, such as thinking that a redaction left unsigned."""
    with draft.reducing("repair", "the message holds empty, broken or unsigned parts"):
        for entry in (*draft.history.preamble, *draft.history.entries):
            message = entry.decoded()
            if (cleaned := sendable(draft, message)) is not message:
                draft.replace(entry.id, cleaned, "cleaned" if entry.is_intact else entry.form)


def newest_reply_end(entries: Sequence[Entry]) -> int:
    """The index after the last reply message of the open turn; 0 if it has none."""
    for index in reversed(range(len(entries))):
        if entries[index].is_reply:
            return index + 1
        if entries[index].starts_turn:
            break
    return 0


def drop_dangling_reasoning(draft: Draft) -> None:
    """Drops the reasoning that an interrupted reply ended in, which most providers reject."""
    if draft.options.passthrough and draft.dialect.may_end_in_reasoning:
        return
    entries = draft.history.entries
    while (end := newest_reply_end(entries)) and entries[end - 1].is_only_reasoning:
        with draft.reducing("repair", "the reply ended in its reasoning", unsent=True):
            draft.remove([entries[end - 1]])


def remove_parts(draft: Draft, entries: Sequence[Entry], places: Iterable[tuple[int, int]]) -> None:
    """Removes the parts at `places`, which are indexes of entry and of item."""
    edits: defaultdict[int, dict[int, Edit]] = defaultdict(dict)
    for index, part in places:
        edits[index][part] = Edit(remove=True)
    for index, each in edits.items():
        draft.edit(entries[index], each, "cleaned")


def remove_fields(draft: Draft, entries: Iterable[Entry], names: Collection[str]) -> None:
    for entry in entries:
        message = entry.decoded()
        if (bare := draft.dialect.without_fields(message, names)) != message:
            draft.replace(entry.id, draft.dialect.clean(bare), "cleaned" if entry.is_intact else entry.form)


def _fill(draft: Draft, each: rounds.Round) -> None:
    unanswered = [exchange.call for exchange in each.exchanges if exchange.is_awaited]
    for offset, call in enumerate(unanswered):
        draft.emit(Inserted(draft.own(draft.dialect.result_message(call, FILLER)), "filler", each.end + offset))


def _pair_server_tools(draft: Draft) -> None:
    """Removes unpaired halves of server calls. The provider answers in the same reply or the next, or never."""
    entries = list(draft.history.entries)
    newest = next(rounds.newest_first(entries, draft.spans), None)
    waiting = newest.start if newest and newest_reply_end(entries) else len(entries)
    unpaired = rounds.unpaired_server_parts(entries)
    if lost := [(index, part) for index, part in unpaired if index < waiting or not entries[index].items[part].calls]:
        with draft.reducing("repair", "a server tool's call or result is missing"):
            remove_parts(draft, entries, lost)
        _drop_buried_reasoning(draft)


def _drop_buried_reasoning(draft: Draft) -> None:
    """Drops reasoning whose reply has since lost all that followed it."""
    dangling, leads_to_reply = [], False
    for entry in reversed(draft.history.entries):
        if entry.is_only_reasoning and not leads_to_reply:
            dangling.append(entry)
        else:
            leads_to_reply = entry.is_reply and draft.spans
    with draft.reducing("repair", "the reasoning has lost its reply"):
        draft.remove(dangling)
