"""`context/prepare` with `messages`: bringing the session in line with the array that a host keeps."""

from collections.abc import Sequence

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import replace

from sidecar.dialects.markers import any_marked
from sidecar.draft import Draft
from sidecar.engine import array_edits
from sidecar.engine.appending import append_all, require_revision
from sidecar.engine.array_edits import Past
from sidecar.engine.array_matching import Match, Transcript, View, best_match, leading_of, view_of_request
from sidecar.engine.fallback import Fallback
from sidecar.engine.fingerprints import Print, Printer, print_of
from sidecar.engine.preparing import Prepared, prepare
from sidecar.errors import Refusal
from sidecar.history import injected, ranges
from sidecar.history.cache_markers import may_be_marked
from sidecar.history.events import Authored
from sidecar.history.state import History
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.context import PrepareParams


class Seen(Struct, frozen=True):
    """What one connection last knew: the transcript's revision, the array that it sent and the reply that it got.

    `system` is that of the reply, if we changed it.
    """

    revision: int = 0
    array: View | None = None
    reply: View | None = None
    system: Raw | None = None


def prepare_array(
    draft: Draft,
    params: PrepareParams,
    fallback: Fallback | None,
    transcript: Transcript,
    seen: Seen,
    past: Past,
    client_id: str | None = None,
) -> tuple[Prepared, Seen]:
    require_revision(draft.base, params.expected_revision)
    if client_id and client_id == draft.base.author and seen.revision != draft.base.transcript_revision:
        seen = Seen(draft.base.transcript_revision)  # It made the last change on an earlier connection.
    transcript.printer.next_call()
    messages = params.messages or []
    prints = transcript.printer(messages)
    leading = leading_of(prints)
    body, stored = prints[len(leading) :], transcript.view(draft.history, past)
    match = _match(draft, body, stored, seen, transcript, params.reminder)
    if params.expected_revision is None and seen.revision != draft.base.transcript_revision:
        _refuse_if_stale(draft, body, match, seen)

    if not match.is_whole:
        array_edits.retract(draft, stored.ids, match.kept, past)
    is_ours, has_our_system = match.view.leading is not None, _is_same(params.system, seen.system)
    if has_our_system:
        params = replace(params, system=UNSET)  # It may hold the leading system messages, which must not come twice.
    if leading != match.view.leading and (leading or not has_our_system):
        array_edits.replace_leading(draft, messages[: len(leading)], leading, stored.ids, keep_hoisted=is_ours)
    known, first_new = len(leading) + len(match.ids), draft.session.next_item
    append_all(draft, messages[known:], _infos(draft, prints[known:], params.reminder), known)
    new_ids = range(first_new, draft.session.next_item)
    ids, through = [*match.ids, *new_ids], max([0, *stored.ids[: match.kept][-1:], *new_ids[-1:]])

    prepared = prepare(draft, params, fallback)
    if not is_ours and not (new_ids and _placed_markers(draft, prepared)):
        copies = dict(zip(ids, messages[len(leading) :], strict=True))
        prepared = with_newest_copies(draft, prepared, copies, transcript.printer)
    array = View(body, ids, through, leading if is_ours else None)
    reply = _view_of(draft.history, prepared.result.messages, through, transcript.printer)
    system = None if prepared.result.system == draft.session.frame.system else prepared.result.system
    if client_id and draft.session.transcript_revision != draft.base.transcript_revision:
        draft.emit(Authored(client_id))
    return prepared, Seen(draft.result().transcript_revision, array, reply, system)


def _match(
    draft: Draft, body: list[Print], stored: View, seen: Seen, transcript: Transcript, reminder: str | None
) -> Match:
    history = draft.history
    views = [view for view in (seen.array, seen.reply) if view and ranges.holds(history.branch, view.through)]
    match = best_match(body, stored, views, history.dropped)
    if match.is_whole and (views or not reminder):
        return match
    # A reply from before a restart, or one without its reminder, is the request as it stands.
    for closing in dict.fromkeys([None, reminder]):
        views.append(_view_of(history, draft.render(closing).messages, stored.through, transcript.printer))
    return best_match(body, stored, [transcript.as_read(), *views], history.dropped)


def _refuse_if_stale(draft: Draft, body: list[Print], match: Match, seen: Seen) -> None:
    """The array would take away what another connection added, or bring back what it rewound."""
    at, last = len(match.ids), seen.array
    revives = last and at < min(len(body), len(last.prints)) and body[at] == last.prints[at]
    if revives or not match.is_whole:
        raise Refusal(
            "revisionConflict",
            f"The array would undo a change that another connection made. Read the transcript and send it with your "
            f"additions, or send expectedRevision {draft.base.revision} to overrule that change.",
            revision=draft.base.revision,
        )


def _infos(draft: Draft, prints: Sequence[Print], reminder: str | None) -> list[MessageInfo | None]:
    """A reminder that the host kept from an earlier reply must not be taken for the task."""
    echo = print_of(Raw(msgspec.json.encode(draft.dialect.user_message(reminder)))) if reminder else None
    return [MessageInfo(injected.REMINDER) if each == echo else None for each in prints]


def _placed_markers(draft: Draft, prepared: Prepared) -> bool:
    """Then no message arrived with a marker, and those on older messages are our own, handed back."""
    has_markers = may_be_marked(b"".join(prepared.result.messages))
    return has_markers and not any_marked(draft.history.messages)


def with_newest_copies(draft: Draft, prepared: Prepared, newest: dict[int, Raw], printer: Printer) -> Prepared:
    """Gives the request the cache markers of the host's newest copies and, under `passthrough`, their spelling too.

    Hosts move their markers on every step, which is no change to store.
    """
    moved, changed, is_passthrough = draft.trial(), False, draft.options.passthrough
    for entries in (moved.history.preamble, moved.history.entries) if is_passthrough else (moved.history.entries,):
        for index, entry in enumerate(entries):
            copy = newest.get(entry.id)
            if copy is None or copy == entry.raw:
                continue
            if is_passthrough and entry.form in ("original", "revised") and printer([copy]) == printer([entry.raw]):
                entries[index], changed = replace(entry, raw=copy), True
            elif entry.as_sent and printer([copy]) == printer([Raw(entry.as_sent.encode())]):
                entries[index], changed = replace(entry, as_sent=bytes(copy).decode()), True
            elif may_be_marked(copy) or entry.may_be_marked:
                message = draft.dialect.with_markers_of(msgspec.json.decode(entry.raw), msgspec.json.decode(copy))
                entries[index], changed = replace(entry, raw=Raw(msgspec.json.encode(message))), True
    if not changed:
        return prepared
    request = moved.render(moved.closing)
    return replace(prepared, result=replace(prepared.result, messages=request.messages, system=request.system))


def _view_of(history: History, request: Sequence[Raw], through: int, printer: Printer) -> View:
    entries = history.messages
    return view_of_request(printer(request), entries, printer(entry.raw for entry in entries), through)


def _is_same(given: Raw | UnsetType, ours: Raw | None) -> bool:
    return bool(given and ours and msgspec.json.decode(given) == msgspec.json.decode(ours))
