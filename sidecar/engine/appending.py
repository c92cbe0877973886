"""`session/append`: every message enters the transcript as it is, and the history as far as it can be sent."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw

from sidecar.compaction.compacting import Cause, compact
from sidecar.compaction.cut import before_tail
from sidecar.compaction.gathering import gather_names
from sidecar.compaction.head import write_head
from sidecar.dialects.interface import Edit, Json
from sidecar.dialects.registry import checked
from sidecar.draft import Draft
from sidecar.engine import reasoning, results
from sidecar.engine.repair import drop_dangling_reasoning, repair
from sidecar.errors import Refusal
from sidecar.history import injected
from sidecar.history.events import Appended, Keyed
from sidecar.history.items import Entry, Item
from sidecar.history.state import Session
from sidecar.pruning import classic, stable
from sidecar.pruning.dropping import drop_if_repeated_instructions
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.sessions import AppendParams, AppendResult

_BACKLOG_BUDGETS = 4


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
    """`first_index` is where these messages start in the host's array, for errors."""
    for index, given in enumerate(messages):
        raw = Raw(msgspec.json.format(given, indent=-1))
        _append(draft, raw, _decoded(draft, raw, first_index + index), infos[index] if infos else None)
        if draft.history.tokens > _BACKLOG_BUDGETS * draft.capacity:
            _compact_backlog(draft)
    reasoning.unbind(draft)


def _decoded(draft: Draft, raw: Raw, index: int) -> Json:
    try:
        return checked(draft.dialect, msgspec.json.decode(raw), index)
    except msgspec.DecodeError as error:
        raise Refusal("invalidParams", f"Message {index} cannot be read: {error}.", index=index) from None


def _append(draft: Draft, raw: Raw, message: Json, info: MessageInfo | None) -> None:
    items = draft.read(raw, message)
    sendable = draft.dialect.clean(message)
    sent_items = items if sendable is message else draft.dialect.parse(sendable) if sendable else ()
    synthetic, steer, starts_turn = _role_in_turn(draft, sent_items, info or MessageInfo())
    has_results = any(item.kind == "tool_result" for item in sent_items)
    if sent_items and sent_items[0].kind in ("user", "system", "tool_result"):
        drop_dangling_reasoning(draft)
    if starts_turn and not has_results:
        repair(draft)
    placement = results.place(draft, sent_items) if has_results else None
    history = draft.history
    is_standing = injected.is_standing(Entry(0, raw, 0, synthetic=synthetic, items=items))
    event = Appended(
        draft.session.next_item,
        raw,
        draft.cost(items),
        turn=history.turns + starts_turn,
        starts_turn=starts_turn,
        synthetic=synthetic,
        steer=steer,
        info=info,
        at=placement.at if placement and placement.at != len(history.entries) else None,
        leading=is_standing and not history.entries and not history.summaries,
        estimated=draft.rules.count.estimated,
    )
    draft.emit(event)
    if sendable is not message:
        with draft.reducing("repair", "the message held empty or unsigned parts", unsent=True):
            draft.replace(event.id, sendable, "cleaned")
    if placement and (entry := draft.entry(event.id)):
        results.settle(draft, entry, placement)
    _on_arrival(draft, event.id)
    if starts_turn and draft.options.pruning == "classic" and (cleared := classic.clear_old(draft)):
        write_head(draft, "hard_clear", gather_names(draft, cleared))


def _role_in_turn(draft: Draft, items: tuple[Item, ...], info: MessageInfo) -> tuple[str | None, bool, bool]:
    """The synthetic reason, whether it is a steer, and whether it starts a real turn."""
    typed = [item for item in items if item.kind == "user"]
    if info.synthetic or not typed:
        return info.synthetic or None, False, False
    beside_results = len(typed) < len(items)
    words, reason = injected.separate("\n".join(item.text for item in typed))
    if reason and not words and not any(item.media for item in typed):
        return None if beside_results else reason, False, False
    steer = beside_results or (info.steer and draft.history.turns > 0)
    return None, steer, not steer


def _on_arrival(draft: Draft, item_id: int) -> None:
    """Reductions that cost no cache, since no request has held the message yet."""
    entry = draft.entry(item_id)
    if entry is None:
        return
    if entry.is_reply:
        _drop_stray_server_results(draft, entry)
        reasoning.strip_if_outdated(draft, item_id)
    elif entry.kind == "tool_result" and draft.options.pruning == "stable":
        stable.cap_on_arrival(draft, entry)
    else:
        drop_if_repeated_instructions(draft, entry)


def _drop_stray_server_results(draft: Draft, entry: Entry) -> None:
    answers = {
        part: item.call_id for part, item in enumerate(entry.items) if item.kind == "backend_tool_call" and item.call_id
    }
    if answers:
        called = {call.id for each in draft.history.entries for item in each.items for call in item.calls}
        if stray := {part: Edit(remove=True) for part, call_id in answers.items() if call_id not in called}:
            with draft.reducing("repair", "a server tool's result has no call", unsent=True):
                draft.edit(entry, stray, "cleaned")


def _compact_backlog(draft: Draft) -> None:
    """Keeps memory bounded when nobody prepares, as in an import. The newest budget's worth is left for a model."""
    cut = before_tail(draft, draft.capacity, max(draft.options.keep_recent, 1))
    if cut and cut.tokens >= draft.capacity:
        compact(draft, cut, Cause("backlog", f"appends took the history past {_BACKLOG_BUDGETS} times the budget"))
