"""Ends the trial of a remedy for a refused request: it is kept, or undone."""

from msgspec.structs import replace

from sidecar.draft import Draft
from sidecar.engine import reasoning
from sidecar.engine.repair import clean_again, repair
from sidecar.history.events import Limited, Rewritten, Tried, Undone


def undo(draft: Draft) -> None:
    """Takes back all since the baseline, compactions included. What the user has said since stays."""
    baseline, session = draft.session.baseline, draft.session
    if baseline is None:
        return
    if (session.history, session.limits, session.calibration) != (
        baseline.history,
        baseline.limits,
        baseline.calibration,
    ):
        draft.emit(Undone(baseline.revision), Rewritten(reasoning.UNDO))
    if session.transcript_revision > baseline.revision:  # The baseline has those messages as they arrived.
        clean_again(draft)
        repair(draft)


def succeed(draft: Draft) -> str | None:
    """The provider has accepted a request. Returns what the user has yet to be told."""
    attempt, lessons = draft.session.attempt, draft.session.limits.lessons
    if attempt is None:
        return None
    if attempt.temporary:
        undo(draft)
        draft.emit(Limited(replace(draft.session.limits, lessons=lessons)))  # So that a second time is no accident.
    draft.emit(Tried(None))
    return attempt.notice or None
