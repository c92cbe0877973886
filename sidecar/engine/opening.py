"""`session/open`: creates a session, or changes its model and options."""

from typing import Any

from msgspec.structs import replace

from sidecar.compaction.head import write_head
from sidecar.draft import Draft
from sidecar.engine import learned
from sidecar.engine.system_and_tools import recount
from sidecar.errors import Refusal
from sidecar.history.events import Calibrated, Configured, Created, Limited, Rewritten
from sidecar.history.state import Calibration, Limits, Profile, Secret, Session
from sidecar_protocol.sessions import OpenParams


def creation(session_id: str, params: OpenParams, options: dict[str, Any], secrets: tuple[Secret, ...] = ()) -> Created:
    if params.session_id and not (params.model or params.dialect):
        raise Refusal("unknownSession", f"There is no session {session_id!r}. Creating it needs dialect and model.")
    if not (params.model and params.dialect):
        missing = "model" if params.dialect else "dialect"
        raise Refusal("invalidParams", "Creating a session needs dialect and model.", field=missing)
    return Created(session_id, params.dialect, _updated(Profile(params.model), params, options), secrets)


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
    """Returns the profile with the params applied. What is omitted keeps its stored value."""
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
        old.agent if params.agent is None else params.agent,
    )


def configure(draft: Draft, profile: Profile) -> None:
    """Stores a new profile, and recounts for a new model. The draft's rules are already the new profile's."""
    old = draft.session.profile
    if profile == old:
        return
    draft.emit(Configured(profile))
    if profile.model.name != old.model.name:
        draft.emit(Calibrated(Calibration()), Limited(Limits()), Rewritten("model_switch"))
        recount(draft)
    elif profile.model != old.model:
        learned.forget(draft, ("budget", "body_bytes", "images"))
    if draft.session.budget != draft.base.budget and draft.history.head:
        write_head(draft, "model_switch")


def rename(draft: Draft, title: str) -> None:
    configure(draft, replace(draft.session.profile, title=title.strip() or None))
