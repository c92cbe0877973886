"""Stores and counts the system text, tools and settings that `context/prepare` brings."""

from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from sidecar.dialects.interface import BadMessage
from sidecar.dialects.settings import without_credentials
from sidecar.draft import BRIDGE_TOKENS, Draft
from sidecar.errors import Refusal
from sidecar.history import frames
from sidecar.history.events import Calibrated, Recounted, Rewritten
from sidecar.history.state import NULL, Calibration, Frame
from sidecar_protocol.context import PrepareParams

_SYSTEM_FRAMING = 4
_EMPTY_LIST = Raw(b"[]")


def reframe(draft: Draft, params: PrepareParams) -> None:
    old = draft.session.frame
    system, tools = _given(params.system, old.system), without_credentials(_given(params.tools, old.tools))
    settings = without_credentials(_given(params.settings, old.settings))
    if (system, tools, settings) == (old.system, old.tools, old.settings):
        return
    new = _counted(draft, system, tools, Raw(b"{}") if settings == _EMPTY_LIST else settings)
    draft.emit(frames.event_for(old, new))
    if draft.session.sent:
        draft.emit(*map(Rewritten, changed_in_prompt(draft, old)))


def changed_in_prompt(draft: Draft, old: Frame) -> list[str]:
    """Which of `system` and `tools` the model now sees otherwise. It sees no marker, and no tool that is deferred."""
    new, changed = draft.session.frame, []
    if old.system != new.system and _bare(draft, old.system) != _bare(draft, new.system):
        changed.append("system")
    if old.tools != new.tools:
        before, after = _bare(draft, old.tools), _bare(draft, new.tools)
        loaded = " ".join(item.text for entry in draft.history.messages for item in entry.items if item.verbatim)
        # A tool that was not declared before cannot have been in the prompt, though a result has just loaded it.
        seen = draft.dialect.prompt_tools(before, loaded)
        if draft.dialect.prompt_tools(before, "") != draft.dialect.prompt_tools(after, "") or any(
            tool not in (after or ()) for tool in seen or ()
        ):
            changed.append("tools")
    return changed


def recount(draft: Draft) -> None:
    """Counts everything again, as when the vocabulary arrives, the model changes or a text is redacted."""
    frame = draft.session.frame
    tokens = {e.id: draft.cost(e.items) + BRIDGE_TOKENS * (e.form == "head") for e in draft.history.messages}
    changed = {entry.id: tokens[entry.id] for entry in draft.history.messages if entry.tokens != tokens[entry.id]}
    if draft.history.estimated != draft.rules.count.estimated and draft.session.calibration.reported:
        draft.emit(Calibrated(Calibration()))
    draft.emit(Recounted(changed, draft.rules.count.estimated))
    if (recounted := _counted(draft, frame.system, frame.tools, frame.settings)) != frame:
        draft.emit(frames.event_for(frame, recounted))


def _given(value: Raw | UnsetType, stored: Raw) -> Raw:
    return stored if value is UNSET or value == stored else Raw(msgspec.json.format(value, indent=-1))


def _counted(draft: Draft, system: Raw, tools: Raw, settings: Raw) -> Frame:
    count = draft.rules.count
    if not isinstance(_decoded(tools, "tools"), list | None):
        raise Refusal("invalidParams", "tools must be an array of tool definitions, or null.", field="tools")
    try:
        system_tokens = (
            0 if system == NULL else _SYSTEM_FRAMING + count(draft.dialect.system_text(_decoded(system, "system")))
        )
    except BadMessage as problem:
        raise Refusal("invalidParams", f"system is not valid: {problem}", field="system") from None
    tools_tokens = 0 if tools in (NULL, _EMPTY_LIST) else count(msgspec.json.encode(_bare(draft, tools)).decode())
    return Frame(system, tools, settings, system_tokens, tools_tokens)


def _bare(draft: Draft, raw: Raw) -> Any:
    return None if raw == NULL else draft.dialect.without_markers(msgspec.json.decode(raw))


def _decoded(raw: Raw, field: str) -> Any:
    try:
        return msgspec.json.decode(raw)
    except msgspec.DecodeError as error:
        raise Refusal("invalidParams", f"{field} cannot be read: {error}.", field=field) from None
