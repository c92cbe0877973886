"""The changes that set a session's course: opening it, a new model, a rewind, a fork, a redaction."""

from typing import Any

from msgspec.structs import replace

from sidecar.compaction.head import write_head
from sidecar.draft import Draft
from sidecar.engine import reasoning
from sidecar.engine.framing import changed_in_prompt, recount
from sidecar.engine.repair import clean_again, mend
from sidecar.errors import Refusal
from sidecar.history.events import Calibrated, Configured, Created, Limited, Noted, Rewound, Rewritten
from sidecar.history.state import Calibration, Limits, Profile, Session
from sidecar_protocol.sessions import OpenParams


def creation(session_id: str, params: OpenParams, options: dict[str, Any]) -> Created:
    if params.session_id and not (params.model or params.dialect):
        raise Refusal("unknownSession", f"There is no session {session_id!r}. Creating it needs dialect and model.")
    if not (params.model and params.dialect):
        missing = "model" if params.dialect else "dialect"
        raise Refusal("invalidParams", "Creating a session needs dialect and model.", field=missing)
    return Created(session_id, params.dialect, _updated(Profile(params.model), params, options))


def reopened(stored: Session, params: OpenParams, options: dict[str, Any]) -> Profile:
    if params.dialect not in (None, stored.dialect):
        raise Refusal(
            "invalidParams",
            f"Session {stored.id} is in the {stored.dialect} dialect and cannot be opened as {params.dialect}. "
            "Omit dialect to join it, or start a new session.",
            field="dialect",
        )
    return _updated(stored.profile, params, options)


def _updated(old: Profile, params: OpenParams, options: dict[str, Any]) -> Profile:
    """What is omitted keeps its stored value."""
    model = params.model or old.model
    if model.max_output_tokens >= model.context_window:
        raise Refusal(
            "invalidParams", "maxOutputTokens must be less than contextWindow.", field="model.maxOutputTokens"
        )
    return Profile(
        model,
        options,
        old.title if params.title is None else params.title,
        old.workspace if params.workspace is None else params.workspace,
        old.parent_id if params.parent_id is None else params.parent_id,
    )


def configure(draft: Draft, profile: Profile) -> None:
    """The draft's rules are already those of the new profile."""
    old = draft.session.profile
    if profile == old:
        return
    draft.emit(Configured(profile))
    if profile.model.name != old.model.name:
        draft.emit(Calibrated(Calibration()), Limited(Limits()), Rewritten("model_switch"))
        recount(draft)
        reasoning.unbind(draft)
    elif profile.model != old.model:
        draft.emit(Limited(Limits(binds_reasoning=draft.session.limits.binds_reasoning)))
    if draft.session.budget != draft.base.budget and draft.history.head:
        write_head(draft, "model_switch")
        reasoning.unbind(draft)


def rewind(draft: Draft, point: Rewound, then: Session) -> None:
    """`then` is the state that it restores."""
    before = draft.history
    draft.emit(point)
    after = draft.history
    is_shorter = [e.raw for e in after.messages] == [e.raw for e in before.messages[: len(after.messages)]]
    draft.emit(Rewritten("rewind", (before.first_difference(after) or draft.session.next_item) if is_shorter else 0))
    if before.note and before.note != after.note:
        draft.emit(Noted(before.note))  # Its fingerprint decides whether it still holds.
    if then.profile.model.name != draft.session.profile.model.name:
        recount(draft)
    if reasoning.is_bound(draft) and not draft.options.passthrough and _is_rebound(draft, then):
        draft.emit(Rewritten("rewind"))
        reasoning.strip(draft, list(after.entries), "the model, the system text or the tools have changed since")
    _make_sendable(draft)
    if draft.session.forked_from:
        _point_at_own_files(draft)


def _is_rebound(draft: Draft, then: Session) -> bool:
    """Whether anything outside the history that thinking is bound to has changed since `then`."""
    with_same_frame = replace(then, frame=draft.session.frame)
    return with_same_frame.binding != draft.session.binding or bool(changed_in_prompt(draft, then.frame))


def settle_fork(draft: Draft) -> None:
    """A fork from before a change of the model, the system text or the tools starts with a rewrite of everything."""
    if (rewrite := draft.session.rewrite) and rewrite.from_item == 0:
        recount(draft)
        draft.emit(Rewritten(rewrite.reason))
        reasoning.unbind(draft)
    _make_sendable(draft)
    _point_at_own_files(draft)


def _point_at_own_files(draft: Draft) -> None:
    """The head may name the origin's files, which the fork outlives."""
    paths = {"summary": "", "transcript": draft.rules.log_path, "segments": draft.rules.index_path}
    head, own_path = draft.history.head, draft.log_to_quote or paths[draft.options.compaction_mode]
    if draft.history.summaries and head and own_path not in head[-1].text_of("user"):
        write_head(draft, "fork")
        reasoning.unbind(draft)


def settle_redaction(draft: Draft) -> None:
    recount(draft)
    draft.emit(Rewritten("redact"))
    _make_sendable(draft)
    reasoning.unbind(draft)


def may_be_unsettled(session: Session) -> bool:
    """A fork or a redaction is stored before the change that settles it, and a crash can come between the two."""
    is_new_fork = session.forked_from is not None and session.created_at == session.updated_at
    is_rewritten = session.rewrite is not None and session.rewrite.from_item == 0
    return is_new_fork or (is_rewritten and session.transcript_revision == session.revision)


def settle_after_crash(draft: Draft) -> None:
    """Changes nothing in a session that is settled."""
    _make_sendable(draft)
    if draft.session.forked_from:
        _point_at_own_files(draft)


def _make_sendable(draft: Draft) -> None:
    """A redaction voids signatures in every state of the past, so any state that comes back may hold such thinking."""
    before = len(draft.events)
    clean_again(draft)
    if len(draft.events) > before:
        mend(draft)
        reasoning.unbind(draft)
