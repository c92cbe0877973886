"""`context/prepare` with an agent's own array, under the option `passthrough`: the session follows the agent."""

from msgspec.structs import replace

from sidecar.compaction.head import write_head
from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.engine import array_edits, opening, reasoning
from sidecar.engine.appending import append_all, require_revision
from sidecar.engine.array_alignment import Alignment, align
from sidecar.engine.array_edits import Past
from sidecar.engine.array_matching import Transcript
from sidecar.engine.arrays import with_newest_copies
from sidecar.engine.arrivals import accepted
from sidecar.engine.fallback import Fallback
from sidecar.engine.preparing import Prepared, prepare
from sidecar.history import events as ev
from sidecar.history import injected, ranges
from sidecar.history.apply import entry_of
from sidecar.history.ledger import Ledger
from sidecar.history.state import NULL, Profile
from sidecar.pruning.excerpts import clip
from sidecar_protocol.context import ArrayParams, PrepareParams, PrepareResult

_TITLE_CHARS = 80


def prepare_passthrough(
    draft: Draft, params: PrepareParams, fallback: Fallback | None, transcript: Transcript, past: Past
) -> Prepared:
    require_revision(draft.base, params.expected_revision)
    lined_up = align(draft, params.messages or [], transcript, past)
    messages, body_start, stored_ids = lined_up.messages, len(lined_up.leading), lined_up.stored.ids
    shared = 0 if lined_up.restarts else lined_up.shared
    if lined_up.restarts:
        _restart(draft)
    elif lined_up.missing and not shared:  # Only a first request is stored, and its system text goes with it.
        leading_ids = [entry.id for entry in array_edits.leading_entries(draft, stored_ids)]
        array_edits.retract(draft, sorted([*leading_ids, *stored_ids]), 0, past)
    elif lined_up.missing:
        array_edits.retract(draft, stored_ids, shared, past, needs_task=any(e.is_reply for e in lined_up.new[:1]))
    copies = dict(zip(stored_ids[:shared], messages[body_start:], strict=False))
    _adopt_revisions(draft, lined_up, shared, transcript)
    leading = messages[:body_start]
    array_edits.replace_leading(draft, leading, lined_up.leading, stored_ids, keep_hoisted=False)
    copies |= zip((entry.id for entry in array_edits.leading_entries(draft, stored_ids)), leading, strict=False)
    append_all(draft, messages[body_start + shared :], (), body_start + shared)
    _give_title(draft)
    return with_newest_copies(draft, prepare(draft, params, fallback), copies, transcript.printer)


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
    """Empties the request, but for the pins. The transcript keeps what was there."""
    history, before = draft.history, draft.predicted
    left = ranges.clipped(history.branch, history.array_start, draft.session.next_item)
    draft.remove([*history.preamble, *history.entries])
    draft.emit(ev.Headed(Ledger(), (), summaries=()), ev.Restarted(draft.session.next_item), ev.Rewritten("edit"))
    if history.pins:
        write_head(draft, "pin")
    draft.emit(ev.Reduced("restart", "the agent began its array anew", before, draft.predicted, left))


def _adopt_revisions(draft: Draft, lined_up: Alignment, shared: int, transcript: Transcript) -> None:
    """Shows the agent's latest version of each message that we have not changed ourselves."""
    places = {item_id: at for at, item_id in enumerate(lined_up.stored.ids[:shared]) if item_id in transcript.variants}
    for entry in (*draft.history.preamble, *draft.history.entries):
        at = places.get(entry.id)
        if at is None or entry.form not in ("original", "revised"):
            continue
        if transcript.printer([entry.raw]) != [lined_up.body[at]]:
            draft.emit(ev.Rewritten("edit", entry.id if entry.turn else 0))
            draft.replace(entry.id, accepted(draft.dialect, lined_up.message(at), at).message, "revised")
    reasoning.unbind(draft)


def _give_title(draft: Draft) -> None:
    """Titles the session from its first prompt, and again if that prompt is replaced."""
    profile = draft.session.profile
    for event in draft.events:
        if isinstance(event, ev.Appended) and event.starts_turn and (event.turn == 1 or not profile.title):
            entry = entry_of(event, parser(draft.session.dialect))
            if (title := clip(injected.user_words(entry), _TITLE_CHARS)) and title != profile.title:
                draft.emit(ev.Configured(replace(profile, title=title)))
            return
