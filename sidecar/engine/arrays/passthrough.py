"""`context/prepare` with an agent's own array, under the option `passthrough`: the session follows the agent."""

from msgspec.structs import replace

from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.engine import opening
from sidecar.engine.appending import append_all, require_revision
from sidecar.engine.arrays import edits
from sidecar.engine.arrays.alignment import Alignment, align
from sidecar.engine.arrays.edits import Past, Transcript, with_newest_copies
from sidecar.engine.fallback import Fallback
from sidecar.engine.parse_messages import parse_message
from sidecar.engine.preparing import Prepared, prepare
from sidecar.engine.restarting import restart
from sidecar.history import events as ev
from sidecar.history import injected, ranges
from sidecar.history.apply import entry_of
from sidecar.history.state import NULL, Profile
from sidecar.pruning.excerpts import clip
from sidecar_protocol.context import ArrayParams, PrepareParams, PrepareResult

_TITLE_CHARS = 80


def prepare_passthrough(
    draft: Draft, params: PrepareParams, fallback: Fallback | None, transcript: Transcript, past: Past
) -> Prepared:
    require_revision(draft.base, params.expected_revision)
    aligned = align(draft, params.messages or [], transcript, past)
    messages, body_start, stored_ids = aligned.messages, len(aligned.leading), aligned.stored.ids
    shared = 0 if aligned.restarts else aligned.shared
    if aligned.restarts:
        _restart(draft)
    elif aligned.missing and not shared:  # Only a first request is stored, and its system text goes with it.
        leading_ids = [entry.id for entry in edits.leading_entries(draft, stored_ids)]
        edits.retract(draft, sorted([*leading_ids, *stored_ids]), 0, past)
    elif aligned.missing:
        edits.retract(draft, stored_ids, shared, past, needs_task=any(e.is_reply for e in aligned.new[:1]))
    copies = dict(zip(stored_ids[:shared], messages[body_start:], strict=False))
    _adopt_revisions(draft, aligned, shared, transcript)
    leading = messages[:body_start]
    edits.replace_leading(draft, leading, aligned.leading, stored_ids, keep_hoisted=False)
    copies |= zip((entry.id for entry in edits.leading_entries(draft, stored_ids)), leading, strict=False)
    append_all(draft, messages[body_start + shared :], (), body_start + shared)
    _give_title(draft)
    return with_newest_copies(draft, prepare(draft, params, fallback), copies, transcript.fingerprinter)


def quote(draft: Draft, profile: Profile, array: ArrayParams, transcript: Transcript, past: Past) -> PrepareResult:
    """The request for an array that only quotes the session. The caller throws the draft away.

    It makes room only if it must, so that it shares the conversation's cached prefix. `profile` has the request's
    model, for which the draft's rules were made.
    """
    options = replace(draft.options, passthrough=True, trigger_percent=100)
    params = PrepareParams(array.session_id, array.messages, array.system or NULL, array.tools or NULL)
    lenient = Draft(draft.base, replace(draft.rules, options=options), draft.now)
    opening.configure(lenient, profile)
    result = prepare_passthrough(lenient, params, Fallback("the request is not stored"), transcript, past).result
    return replace(result, revision=draft.base.revision)


def _restart(draft: Draft) -> None:
    history, first_item = draft.history, draft.session.next_item
    restart(draft, "the agent began its array anew", ranges.clipped(history.branch, history.array_start, first_item))
    draft.emit(ev.Restarted(first_item))


def _adopt_revisions(draft: Draft, aligned: Alignment, shared: int, transcript: Transcript) -> None:
    """Shows the agent's latest version of each message that we have not changed ourselves."""
    places = {item_id: at for at, item_id in enumerate(aligned.stored.ids[:shared]) if item_id in transcript.variants}
    for entry in (*draft.history.preamble, *draft.history.entries):
        at = places.get(entry.id)
        if at is None or entry.form not in ("original", "revised"):
            continue
        if transcript.fingerprinter([entry.raw]) != [aligned.body[at]]:
            draft.emit(ev.Rewritten("edit", entry.id if entry.turn else 0))
            draft.replace(entry.id, parse_message(draft.dialect, aligned.message(at), at).message, "revised")


def _give_title(draft: Draft) -> None:
    """Titles the session from its first prompt, and again if that prompt is replaced."""
    profile = draft.session.profile
    for event in draft.events:
        if isinstance(event, ev.Appended) and event.starts_turn and (event.turn == 1 or not profile.title):
            entry = entry_of(event, parser(draft.session.dialect))
            if (title := clip(injected.user_words(entry), _TITLE_CHARS)) and title != profile.title:
                draft.emit(ev.Configured(replace(profile, title=title)))
            return
