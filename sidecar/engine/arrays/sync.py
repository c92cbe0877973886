"""`context/prepare` with `messages`: finds what a host's array shares with the session, and stores the rest.

Such a host may extend its own last array, the request that we gave it, or the transcript.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import takewhile

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import replace

from sidecar.dialects.fingerprints import Fingerprint, Fingerprinter, common_prefix, fingerprint_of, leading_of
from sidecar.dialects.markers import any_marked
from sidecar.draft import Draft
from sidecar.engine.appending import append_all, require_revision
from sidecar.engine.arrays import edits
from sidecar.engine.arrays.edits import ArrayView, Past, Transcript, with_newest_copies
from sidecar.engine.fallback import Fallback
from sidecar.engine.preparing import Prepared, prepare
from sidecar.errors import Refusal
from sidecar.history import injected, ranges
from sidecar.history.events import Authored
from sidecar.history.items import Entry, may_be_marked
from sidecar.history.state import History
from sidecar_protocol.common import IdRanges, MessageInfo
from sidecar_protocol.context import PrepareParams


class Match(Struct, frozen=True):
    """What a view explains: the array's first messages are `ids`, and it lacks the items from `kept` on."""

    view: ArrayView
    ids: list[int]
    kept: int
    is_whole: bool


def view_of_request(
    fingerprints: list[Fingerprint], entries: Sequence[Entry], of_entries: Sequence[Fingerprint], through: int
) -> ArrayView:
    """Finds the item behind each message of a request. One that joins several entries counts as the oldest."""
    places: dict[Fingerprint, list[int]] = {}
    for index in reversed(range(len(entries))):
        places.setdefault(of_entries[index], []).append(index)
    found = [places[each].pop() if places.get(each) else None for each in fingerprints]
    taken, ids, following = set(found), [], 0
    for exact in found:
        if exact is not None:
            ids.append(max(entries[exact].id, 0))
            following = exact + 1
            continue
        joined = [entries[at] for at in takewhile(lambda at: at not in taken, range(following, len(entries)))]
        ids.append(min((entry.id for entry in joined if entry.id > 0 and entry.kind != "system"), default=0))
        following += bool(joined)
    leading = leading_of(fingerprints)
    return ArrayView(fingerprints[len(leading) :], ids[len(leading) :], through, leading)


def best_match(body: list[Fingerprint], transcript: ArrayView, others: Iterable[ArrayView], dropped: IdRanges) -> Match:
    """The view that explains the most of `body`; the transcript wins a tie."""
    matches = (_match_view(body, view, transcript, dropped) for view in (transcript, *others))
    return max(matches, key=lambda match: (len(match.ids), match.kept))


def _match_view(body: list[Fingerprint], view: ArrayView, transcript: ArrayView, dropped: IdRanges) -> Match:
    shared = common_prefix(body, view.fingerprints)
    first_missing = min(filter(None, view.ids[shared:]), default=view.through + 1)
    ids = list(view.ids[:shared])
    while ids and ids[-1] > first_missing:  # Our request puts a result before a steer that came first.
        ids.pop()
    kept = bisect_left(transcript.ids, first_missing) if shared else 0
    # What follows may be in the transcript already, from another client or from a call that is being repeated.
    while kept < len(transcript.ids):
        if len(ids) < len(body) and body[len(ids)] == transcript.fingerprints[kept]:
            ids.append(transcript.ids[kept])
        elif not ranges.holds(dropped, transcript.ids[kept]):
            break
        kept += 1
    return Match(view, ids, kept, is_whole=kept == len(transcript.ids))


class ClientView(Struct, frozen=True):
    """What one connection last knew: the transcript's revision, the array that it sent and the reply that it got.

    `system` is that of the reply, if we changed it.
    """

    revision: int = 0
    array: ArrayView | None = None
    reply: ArrayView | None = None
    system: Raw | None = None


def prepare_array(
    draft: Draft,
    params: PrepareParams,
    fallback: Fallback | None,
    transcript: Transcript,
    client_view: ClientView,
    past: Past,
    client_id: str | None = None,
) -> tuple[Prepared, ClientView]:
    require_revision(draft.base, params.expected_revision)
    if client_id and client_id == draft.base.author and client_view.revision != draft.base.transcript_revision:
        client_view = ClientView(draft.base.transcript_revision)  # It made the last change on an earlier connection.
    messages = params.messages or []
    leading, body = transcript.split(messages)
    stored = transcript.view(draft.history, past)
    match = _match(draft, body, stored, client_view, transcript, params.reminder)
    if params.expected_revision is None and client_view.revision != draft.base.transcript_revision:
        _refuse_if_stale(draft, body, match, client_view)

    if not match.is_whole:
        edits.retract(draft, stored.ids, match.kept, past)
    is_ours, has_our_system = match.view.leading is not None, _is_same(params.system, client_view.system)
    if has_our_system:
        params = replace(params, system=UNSET)  # It may hold the leading system messages, which must not come twice.
    if leading != match.view.leading and (leading or not has_our_system):
        edits.replace_leading(draft, messages[: len(leading)], leading, stored.ids, keep_hoisted=is_ours)
    known, first_new = len(leading) + len(match.ids), draft.session.next_item
    append_all(draft, messages[known:], _infos(draft, body[len(match.ids) :], params.reminder), known)
    new_ids = range(first_new, draft.session.next_item)
    ids, through = [*match.ids, *new_ids], max([0, *stored.ids[: match.kept][-1:], *new_ids[-1:]])

    prepared = prepare(draft, params, fallback)
    if not is_ours and not (new_ids and _placed_markers(draft, prepared)):
        copies = dict(zip(ids, messages[len(leading) :], strict=True))
        prepared = with_newest_copies(draft, prepared, copies, transcript.fingerprinter)
    array = ArrayView(body, ids, through, leading if is_ours else None)
    reply = _view_of(draft.history, prepared.result.messages, through, transcript.fingerprinter)
    system = None if prepared.result.system == draft.session.frame.system else prepared.result.system
    if client_id and draft.session.transcript_revision != draft.base.transcript_revision:
        draft.emit(Authored(client_id))
    return prepared, ClientView(draft.result().transcript_revision, array, reply, system)


def _match(
    draft: Draft,
    body: list[Fingerprint],
    stored: ArrayView,
    client_view: ClientView,
    transcript: Transcript,
    reminder: str | None,
) -> Match:
    history = draft.history
    views = [
        view for view in (client_view.array, client_view.reply) if view and ranges.holds(history.branch, view.through)
    ]
    match = best_match(body, stored, views, history.dropped)
    if match.is_whole and (views or not reminder):
        return match
    # A reply from before a restart, or one without its reminder, is the request as it stands.
    for closing in dict.fromkeys([None, reminder]):
        views.append(_view_of(history, draft.render(closing).messages, stored.through, transcript.fingerprinter))
    return best_match(body, stored, [transcript.as_read(), *views], history.dropped)


def _refuse_if_stale(draft: Draft, body: list[Fingerprint], match: Match, client_view: ClientView) -> None:
    """Refuses an array that would take away what another connection added, or bring back what it rewound."""
    at, last = len(match.ids), client_view.array
    revives = last and at < min(len(body), len(last.fingerprints)) and body[at] == last.fingerprints[at]
    if revives or not match.is_whole:
        raise Refusal(
            "revisionConflict",
            f"The array would undo a change that another connection made. Read the transcript and send it with your "
            f"additions, or send expectedRevision {draft.base.revision} to overrule that change.",
            revision=draft.base.revision,
        )


def _infos(draft: Draft, fingerprints: Sequence[Fingerprint], reminder: str | None) -> list[MessageInfo | None]:
    """Marks a reminder that the host kept from an earlier reply, so that it is not taken for the task."""
    echo = fingerprint_of(Raw(msgspec.json.encode(draft.dialect.user_message(reminder)))) if reminder else None
    return [MessageInfo(injected.REMINDER) if each == echo else None for each in fingerprints]


def _placed_markers(draft: Draft, prepared: Prepared) -> bool:
    """Whether the request's cache markers are all our own, since no message arrived with one."""
    has_markers = may_be_marked(b"".join(prepared.result.messages))
    return has_markers and not any_marked(draft.history.messages)


def _view_of(history: History, request: Sequence[Raw], through: int, fingerprinter: Fingerprinter) -> ArrayView:
    entries = history.messages
    return view_of_request(fingerprinter(request), entries, fingerprinter(entry.raw for entry in entries), through)


def _is_same(given: Raw | UnsetType, ours: Raw | None) -> bool:
    return bool(given and ours and msgspec.json.decode(given) == msgspec.json.decode(ours))
