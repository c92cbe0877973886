"""Applies events to a session. It is the only way that state changes, live and on reload alike."""

from collections.abc import Callable, Collection, Iterable
from itertools import islice
from zlib import crc32

from msgspec import Raw, Struct
from msgspec.structs import replace

from sidecar.history import events as ev
from sidecar.history import frames, injected, ranges, standing
from sidecar.history.items import Entry, Form, Item
from sidecar.history.state import KEPT_KEYS, Baseline, History, Receipt, Secret, Session
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.context import Rewrite

_PROMPT_CHARS = 400
_NO_INFO = MessageInfo()

Parse = Callable[[Raw], tuple[Item, ...]]


class Sources(Struct, frozen=True):
    """What events refer to without holding it: the dialect's reading of a message, and the past."""

    parse: Parse
    restore: Callable[[ev.Rewound], History]


def start(created: ev.Created, time: float) -> Session:
    """The state that the first change applies to."""
    return Session(created.session_id, created.dialect, created.profile, created_at=time, secrets=created.secrets)


def apply_change(session: Session, change: ev.Change, sources: Sources) -> None:
    session.revision, session.updated_at = change.revision, change.time
    for event in change.events:
        apply(session, event, sources)


def apply(session: Session, event: ev.Event, sources: Sources) -> None:
    """Applies one event. `session.revision` and `updated_at` are already those of its change."""
    _advance_counters(session, event)
    _apply_to_history(session.history, event, sources.parse)
    _apply_to_trial(session, event, sources.parse)
    match event:
        case ev.Appended():
            session.interjected |= event.steer or event.synthetic is not None
        case ev.Forked():
            session.id, session.forked_from, session.receipts = event.session_id, event.origin, {}
            session.created_at, session.secrets = session.updated_at, event.secrets
        case ev.Redacted(secret=Secret() as secret):
            session.secrets += (secret,)
        case ev.Configured():
            session.profile = event.profile
        case ev.Framed() | ev.Reframed():
            session.frame = frames.after(session.frame, event)
        case ev.Keyed():
            excess = max(0, len(session.receipts) + 1 - KEPT_KEYS)
            session.receipts = dict(islice(session.receipts.items(), excess, None))
            session.receipts[event.key] = Receipt(session.revision, event.first_item, event.count)
        case ev.Rewritten():
            session.altered |= not event.is_hosts_own
            earlier = session.rewrite
            if earlier is None or event.from_item < earlier.from_item:
                session.rewrite = Rewrite(event.reason, event.from_item)
        case ev.Sent():
            session.sent, session.rewrite, session.interjected, session.altered = True, None, False, False
        case ev.Calibrated():
            session.calibration = event.calibration
        case ev.Limited():
            session.limits = event.limits
        case ev.Rewound():
            session.history = sources.restore(event).copy()


def _apply_to_trial(session: Session, event: ev.Event, parse: Parse) -> None:
    """Keeps the baseline in step with the user's messages. Any other change by the host ends the trial."""
    baseline = session.baseline
    match event:
        case ev.Baselined():
            session.baseline = Baseline(
                session.revision - 1, session.history.copy(), session.limits, session.calibration
            )
        case ev.Tried(attempt=attempt):
            session.attempt, session.baseline = attempt, baseline if attempt else None
        case _ if baseline is None:
            return
        case ev.Undone():
            session.history = baseline.history.copy()
            session.limits, session.calibration = baseline.limits, baseline.calibration
        case ev.Appended(at=None) if parse(event.message)[0].kind in ("user", "system") and not _gave_up(session):
            session.baseline = replace(baseline, history=baseline.history.copy())
            _append(session.baseline.history, event, parse)
        case ev.Appended() | ev.Rewound() | ev.Retracted() | ev.Restarted() | ev.Removed(by_host=True):
            session.attempt = session.baseline = None
        case ev.Pinned() | ev.Framed() | ev.Reframed() | ev.Configured() | ev.Redacted() | ev.Forked():
            session.attempt = session.baseline = None


def _gave_up(session: Session) -> bool:
    return session.attempt is not None and session.attempt.gave_up


def _advance_counters(session: Session, event: ev.Event) -> None:
    match event:
        case ev.Appended():
            session.next_item = event.id + 1
            session.transcript_revision, session.author = session.revision, None
        case ev.Rewound() | ev.Retracted() | ev.Redacted() | ev.Removed(by_host=True):
            session.transcript_revision, session.author = session.revision, None
        case ev.Authored():
            session.author = event.client_id
        case ev.Inserted():
            session.next_own = event.own.id - 1
        case ev.Carried():
            session.next_own = event.id - 1
        case ev.Headed():
            session.next_own = min([session.next_own, *(own.id - 1 for own in event.messages)])
        case ev.Compacted():
            if event.record.summary:
                session.next_summary = event.record.summary.id + 1
            if event.segment:
                session.next_segment = event.segment.number + 1
        case ev.Forked():
            session.next_item, session.next_summary = event.next_item, event.next_summary
            session.next_segment = event.next_segment


def _apply_to_history(history: History, event: ev.Event, parse: Parse) -> None:
    match event:
        case ev.Appended():
            _append(history, event, parse)
        case ev.Inserted():
            entry = _own_entry(event.own, event.form, parse)
            history.entries.insert(event.at, entry)
            _account(history, came=[entry])
        case ev.Carried():
            _carry(history, event, parse)
        case ev.Replaced():
            _replace(history, event, parse)
        case ev.Removed():
            _take_out(history, event)
        case ev.Retracted():
            history.transcript_tokens -= sum(e.full_tokens for e in history.messages if ranges.holds(event.ids, e.id))
            _remove(history, set(ranges.ids(event.ids)))
            history.branch, history.turns = ranges.without(history.branch, event.ids), event.turns
            history.pins = tuple(pin for pin in history.pins if not ranges.holds(event.ids, pin.item_id or 0))
        case ev.Compacted():
            _compact(history, event)
        case ev.Restarted():
            history.array_start, history.pending = event.first_item, None
        case ev.Reduced(strategy=ev.RESTART):
            history.agent_compactions += 1
            history.given_up = ranges.union(history.given_up, event.source_ids)
            history.open_reasoning, history.has_replied, history.opening = 0, False, ()
        case ev.SummaryStored():
            history.pending = event.pending
        case ev.Headed():
            old, history.head = history.head, [_own_entry(own, "head", parse) for own in event.messages]
            _account(history, came=history.head, went=old)
            history.ledger, history.head_is_squeezed = event.ledger, event.squeezed
            history.summaries = history.summaries if event.summaries is None else event.summaries
        case ev.Pinned():
            history.pins = event.pins
        case ev.Recounted():
            _recount(history, event)


def entry_of(event: ev.Appended, parse: Parse) -> Entry:
    """The original, as an entry."""
    return Entry(
        event.id,
        event.message,
        event.tokens,
        full_tokens=event.tokens,
        digest=crc32(event.message),
        turn=0 if event.leading else event.turn,
        starts_turn=event.starts_turn,
        synthetic=event.synthetic,
        steer=event.steer,
        items=parse(event.message),
    )


def _own_entry(own: ev.OwnMessage, form: Form, parse: Parse) -> Entry:
    return Entry(own.id, own.message, own.tokens, form=form, synthetic=form, items=parse(own.message))


def _account(history: History, came: Iterable[Entry] = (), went: Iterable[Entry] = ()) -> None:
    for entry in came:
        _count(history, entry, 1)
    for entry in went:
        _count(history, entry, -1)


def _count(history: History, entry: Entry, sign: int) -> None:
    history.tokens += sign * entry.tokens
    history.size += sign * len(entry.raw)
    for item in entry.items:
        if item.media:
            history.images += sign * sum(media.kind == "image" for media in item.media)
        if item.kind == "backend_tool_call":
            history.open_server_calls += sign * (len(item.calls) - (item.call_id is not None))
        elif item.calls or item.kind == "tool_result":
            history.open_calls += sign * (len(item.calls) - (item.kind == "tool_result"))


def _append(history: History, event: ev.Appended, parse: Parse) -> None:
    part = history.preamble if event.leading else history.entries
    entry = entry_of(event, parse)
    part.insert(len(part) if event.at is None else event.at, entry)
    _count(history, entry, 1)
    history.branch = ranges.extended(history.branch, event.id)
    history.turns = max(history.turns, event.turn)
    if entry.starts_turn and (entry.turn == 1 or not history.first_prompt):
        history.first_prompt = injected.user_words(entry)[:_PROMPT_CHARS]
    if not history.has_replied:
        history.opening = standing.opening_with(history, entry)
        history.has_replied = history.turns > 0 and entry.is_reply and not entry.items[0].verbatim
    if entry.is_only_reasoning:
        history.open_reasoning = entry.id
    elif entry.starts_turn or entry.kind == "tool_result":
        history.open_reasoning = 0
    history.estimated |= event.estimated
    history.transcript_tokens += event.tokens
    told = event.info or _NO_INFO
    history.first_time, history.last_time = history.first_time or told.time, told.time
    history.reported = told.usage or (history.reported if told.time and not told.restart else None)


def _carry(history: History, event: ev.Carried, parse: Parse) -> None:
    entry = Entry(
        event.id,
        event.message,
        event.tokens,
        turn=event.turn,
        synthetic=injected.INSTRUCTIONS,
        sources=event.sources,
        items=parse(event.message),
    )
    history.preamble.insert(event.at, entry)
    _account(history, came=[entry])


def _recount(history: History, event: ev.Recounted) -> None:
    for part in (history.preamble, history.head, history.entries):
        part[:] = [replace(entry, tokens=event.tokens.get(entry.id, entry.tokens)) for entry in part]
    history.tokens = sum(entry.tokens for entry in history.messages)
    history.estimated = event.estimated


def _replace(history: History, event: ev.Replaced, parse: Parse) -> None:
    part, index = history.entries, history.index_of(event.id)
    if index is None:
        part, index = history.preamble, next((at for at, e in enumerate(history.preamble) if e.id == event.id), None)
    if index is not None:
        old = part[index]
        as_sent, items = bytes(old.raw).decode() if event.provisional else "", parse(event.message)
        part[index] = replace(
            old, raw=event.message, tokens=event.tokens, form=event.form, as_sent=as_sent, items=items
        )
        _account(history, came=[part[index]], went=[old])


def _take_out(history: History, event: ev.Removed) -> None:
    _remove(history, set(event.ids))
    if event.by_host:
        history.dropped = ranges.union(history.dropped, ranges.of(event.ids))


def _remove(history: History, ids: Collection[int]) -> None:
    if len(ids) == 1 and (index := history.index_of(*ids)) is not None:
        _account(history, went=[history.entries.pop(index)])
        return
    for part in (history.entries, history.preamble):
        _account(history, went=[entry for entry in part if entry.id in ids])
        part[:] = [entry for entry in part if entry.id not in ids]


def _compact(history: History, event: ev.Compacted) -> None:
    old, held, hoisted = history.entries[: event.cut], set(event.held), set(event.hoisted)
    history.preamble += [entry for entry in old if entry.id in hoisted]
    history.entries[: event.cut] = [entry for entry in old if entry.id in held]
    _account(history, went=[entry for entry in old if entry.id not in held and entry.id not in hoisted])
    if summary := event.record.summary:
        history.summaries = (*(each for each in history.summaries if each.id not in summary.children), summary)
    history.pending = None
    history.compactions += 1
    if event.segment:
        history.segments = ranges.extended(history.segments, event.segment.number)
