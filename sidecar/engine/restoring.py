"""Makes a state that comes from the log fit to send: after a rewind, a fork or a redaction."""

from msgspec.structs import replace

from sidecar.draft import Draft
from sidecar.engine import reasoning
from sidecar.engine.relocation import point_at_own_files
from sidecar.engine.repair import clean_again, mend
from sidecar.engine.system_and_tools import changed_in_prompt, recount
from sidecar.history.events import Rewound, Rewritten, SummaryStored
from sidecar.history.state import Session


def rewind(draft: Draft, point: Rewound, then: Session) -> None:
    """Returns the history to the state `then`, and strips what no longer holds in it."""
    before = draft.history
    draft.emit(point)
    after = draft.history
    is_shorter = [e.raw for e in after.messages] == [e.raw for e in before.messages[: len(after.messages)]]
    draft.emit(Rewritten("rewind", (before.first_difference(after) or draft.session.next_item) if is_shorter else 0))
    if before.pending and before.pending != after.pending:
        draft.emit(SummaryStored(before.pending))  # Its fingerprint decides whether it still holds.
    if then.profile.model.name != draft.session.profile.model.name:
        recount(draft)
    if reasoning.is_bound(draft) and not draft.options.passthrough and _is_rebound(draft, then):
        draft.emit(Rewritten("rewind"))
        reasoning.strip(draft, list(after.entries), "the model, the system text or the tools have changed since")
    _make_sendable(draft)
    if draft.session.forked_from:
        point_at_own_files(draft, "fork")


def _is_rebound(draft: Draft, then: Session) -> bool:
    """Whether anything outside the history that thinking is bound to has changed since `then`."""
    with_same_frame = replace(then, frame=draft.session.frame)
    return with_same_frame.binding != draft.session.binding or bool(changed_in_prompt(draft, then.frame))


def settle_fork(draft: Draft) -> None:
    """Makes a new fork sendable. One from before a change of model, system text or tools is all rewritten."""
    if (rewrite := draft.session.rewrite) and rewrite.from_item == 0:
        recount(draft)
        draft.emit(Rewritten(rewrite.reason))
    _make_sendable(draft)
    point_at_own_files(draft, "fork")


def settle_redaction(draft: Draft) -> None:
    recount(draft)
    draft.emit(Rewritten("redact"))
    _make_sendable(draft)


def may_be_unsettled(session: Session) -> bool:
    """Whether a crash may have come between a fork or a redaction and the change that settles it."""
    is_new_fork = session.forked_from is not None and session.created_at == session.updated_at
    is_rewritten = session.rewrite is not None and session.rewrite.from_item == 0
    return is_new_fork or (is_rewritten and session.transcript_revision == session.revision)


def settle_after_crash(draft: Draft) -> None:
    """Finishes settling a fork or a redaction. It changes nothing in a session that is settled."""
    _make_sendable(draft)
    if draft.session.forked_from:
        point_at_own_files(draft, "fork")


def _make_sendable(draft: Draft) -> None:
    """Removes thinking without a signature, which a redaction can leave in any state of the past."""
    before = len(draft.events)
    clean_again(draft)
    if len(draft.events) > before:
        mend(draft)
