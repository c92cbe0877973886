"""`session/append`: every message enters the transcript as it is, and the history as far as it can be sent."""

from collections.abc import Sequence
from itertools import islice

from msgspec import Raw

from sidecar.compaction.compacting import Cause, compact
from sidecar.compaction.cut import before_tail
from sidecar.compaction.head import write_head
from sidecar.compaction.ledger import gather_names
from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.engine import reasoning, trials
from sidecar.engine.parse_messages import ParsedMessage, Role, continuation, parse_message, role_of
from sidecar.engine.repair import drop_dangling_reasoning, remove_fields, remove_parts, repair, sendable
from sidecar.engine.restarting import restart_as_told
from sidecar.engine.results import Pairing
from sidecar.errors import Refusal
from sidecar.history import injected, rounds
from sidecar.history.events import Appended, Keyed, Rewritten
from sidecar.history.items import REPLY_KINDS, Entry, Item
from sidecar.history.state import Session
from sidecar.pruning import classic, stable
from sidecar.pruning.repeats import drop_if_repeated_instructions, point_to_lost_reads, says_unchanged
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.sessions import AppendParams, AppendResult

_BACKLOG_BUDGETS = 4
_EMPTY = "[The user sent an empty message.]"


def append(draft: Draft, params: AppendParams) -> AppendResult:
    key, count = params.idempotency_key, len(params.messages)
    if receipt := draft.session.receipts.get(key or ""):
        return AppendResult(receipt.revision, tuple(range(receipt.first_item, receipt.first_item + receipt.count)))
    require_revision(draft.base, params.expected_revision)
    if params.info and len(params.info) != count:
        raise Refusal("invalidParams", f"info has {len(params.info)} elements for {count} messages.", field="info")
    first = draft.session.next_item
    append_all(draft, params.messages, params.info or ())
    if key and count:
        draft.emit(Keyed(key, first, count))
    return AppendResult(draft.result().revision, tuple(range(first, first + count)))


def require_revision(session: Session, expected: int | None) -> None:
    if expected is not None and not session.transcript_revision <= expected <= session.revision:
        raise Refusal(
            "revisionConflict",
            f"The call expects revision {expected}, but the transcript last changed at {session.transcript_revision} "
            f"and the session is at {session.revision}. Read what changed, then call again.",
            revision=session.revision,
        )


def append_all(
    draft: Draft, messages: Sequence[Raw], infos: Sequence[MessageInfo | None], first_index: int = 0
) -> None:
    """Appends each message. `first_index` is where they start in the host's array, for errors."""
    pairing, turns, backlog = Pairing(draft), draft.history.turns, _BACKLOG_BUDGETS * draft.capacity
    reasoning.unbind(draft)  # Now, since a rewind can stop just before any message of an append.
    for index, given in enumerate(messages):
        parsed = parse_message(draft.dialect, given, first_index + index)
        if draft.session.attempt and parsed.items[0].kind in REPLY_KINDS:  # Not every host reports its usage.
            draft.warnings += filter(None, [trials.succeed(draft)])
            pairing.forget()
        since = len(draft.events)
        info = infos[index] if infos else None
        _append(draft, parsed, info, pairing)
        if info and info.restart:  # Afterwards, so that a rewind to before the message undoes it.
            restart_as_told(draft, info.restart)
            pairing.forget()
        if draft.history.tokens > backlog:
            _compact_backlog(draft)
            pairing.forget()
            # What could not be cut, such as one huge round, is not tried again with every message.
            backlog = max(_BACKLOG_BUDGETS * draft.capacity, draft.history.tokens + draft.capacity)
        before = len(draft.events)
        reasoning.unbind(draft, since)
        if len(draft.events) > before:
            pairing.forget()
    clears = draft.options.pruning == "classic" and not draft.options.passthrough
    if clears and draft.history.turns > turns and (cleared := classic.clear_old(draft)):
        write_head(draft, "hard_clear", gather_names(draft, cleared))


def _append(draft: Draft, parsed: ParsedMessage, info: MessageInfo | None, pairing: Pairing) -> None:
    raw, message, items = parsed
    sent = sendable(draft, message)
    sent_items = items if sent is message else draft.dialect.parse(sent) if sent else ()
    placement = pairing.place(sent_items) if sent_items and sent_items[0].kind == "tool_result" else None
    role = role_of(draft.history, sent_items, info or MessageInfo(), answers=bool(placement and placement.answers))
    if role.starts_turn:
        repair(draft)
    elif role.synthetic == injected.INTERRUPTION:
        drop_dangling_reasoning(draft)
    if placement is None or role.starts_turn or role.synthetic == injected.INTERRUPTION:
        pairing.forget(sent_items)
    if sent is None and items[0].kind == "user" and not (info and info.synthetic) and _ends_in_reply(draft):
        sent = draft.dialect.edit(message, {0: Edit(text=_EMPTY)})
    at = placement.at if placement else continuation(draft, sent_items)
    if info and info.restart and role.synthetic == injected.SUMMARY and items[0].kind != "tool_result":
        at = 0
    event = _appended(draft, raw, items, role, info, at)
    draft.emit(event)
    if event.leading and draft.session.sent:
        draft.emit(Rewritten("system"))
    if sent is not message:
        with draft.reducing("repair", "the message held empty, broken or unsigned parts", unsent=True):
            draft.replace(event.id, sent, "cleaned")
    if placement and (entry := draft.entry(event.id)):
        pairing.settle(entry, placement)
    if sent and (placement is None or placement.answers) and (entry := draft.entry(event.id)):
        _on_arrival(draft, entry)
    if (fields := draft.session.limits.refused_fields) and (entry := draft.entry(event.id)):
        with draft.reducing("repair", "the provider has refused these fields", unsent=True):
            remove_fields(draft, [entry], fields)


def _ends_in_reply(draft: Draft) -> bool:
    """Whether a request without the user's empty message would ask the model to go on with its own words."""
    entries = draft.history.entries
    return not entries or (entries[-1].is_reply and not entries[-1].calls)


def _appended(
    draft: Draft, raw: Raw, items: tuple[Item, ...], role: Role, info: MessageInfo | None, at: int | None
) -> Appended:
    history = draft.history
    is_first = not (history.entries or history.summaries or role.starts_turn)
    return Appended(
        draft.session.next_item,
        raw,
        draft.cost(items),
        turn=history.turns + role.starts_turn,
        starts_turn=role.starts_turn,
        synthetic=role.synthetic,
        steer=role.steer,
        info=info,
        at=None if at == len(history.entries) else at,
        leading=is_first and injected.is_standing(Entry(0, raw, 0, synthetic=role.synthetic, items=items)),
        estimated=draft.rules.count.estimated,
    )


def _on_arrival(draft: Draft, entry: Entry) -> None:
    """Makes the reductions that cost no cache, since no request has held the message yet."""
    if entry.is_reply:
        _drop_stray_server_results(draft, entry)
        reasoning.on_arrival(draft, entry.id)
        return
    if any(item.kind == "tool_result" and says_unchanged(item) for item in entry.items):
        point_to_lost_reads(draft, draft.history.ledger)
    if draft.options.passthrough:
        return
    if entry.kind == "tool_result" and draft.options.pruning == "stable":
        stable.cap(draft, draft.entry(entry.id) or entry)
    else:
        drop_if_repeated_instructions(draft, entry)


def _drop_stray_server_results(draft: Draft, entry: Entry) -> None:
    if any(item.kind == "backend_tool_call" and item.call_id is not None for item in entry.items):
        *_, earliest = islice(rounds.newest_first(draft.history.entries, draft.spans), 2)
        recent = draft.history.entries[earliest.start :]
        unpaired = rounds.unpaired_server_parts(recent)
        stray = [(index, part) for index, part in unpaired if recent[index] is entry and not entry.items[part].calls]
        with draft.reducing("repair", "a server tool's result has no call", unsent=True):
            remove_parts(draft, recent, stray)


def _compact_backlog(draft: Draft) -> None:
    """Compacts all but the newest budget's worth, to bound memory when nobody prepares, as in an import."""
    cut = before_tail(draft, draft.capacity, max(draft.options.keep_recent, 1))
    if cut and cut.tokens >= draft.capacity:
        compact(draft, cut, Cause("backlog", f"appends took the history past {_BACKLOG_BUDGETS} times the budget"))
