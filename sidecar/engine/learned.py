"""Limits that were learned from refusals. Each has a cause, and ends by expiry, contrary evidence or a reset."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import replace

from sidecar.draft import Draft
from sidecar.engine.request_stats import RequestStats
from sidecar.engine.system_and_tools import recount
from sidecar.history.events import Calibrated, Limited, Rewritten, Tried
from sidecar.history.state import Calibration, Lesson, Limits
from sidecar.tokens.calibration import is_implausible
from sidecar_protocol.sessions import Learned

# Each field of `Limits`, with its name on the wire.
_NAMES = {
    "budget": "budget",
    "body_bytes": "bodyBytes",
    "images": "images",
    "binds_reasoning": "bindsReasoning",
    "strict_roles": "strictRoles",
    "refused_fields": "refusedFields",
}
# Lifting a true limit costs one refused request, and keeping a false one costs context on every request.
_GUESS_ITEMS, _STATED_ITEMS, _BACK_OFF, _MOST_STRIKES = 20, 400, 4, 5
_NONE = Limits()
ACCIDENT = "accident"
"""A lesson without a limit: a refusal was taken for an accident, and no whole request has been accepted since."""
_UNRECORDED = Lesson("the provider refused an earlier request", until=0)
"""For a limit in a log from before causes were kept."""


def learn(draft: Draft, name: str, value: Any, cause: str, *, refused: int = 0, stated: bool = False) -> None:
    """Sets a limit. One that was lifted and proves true holds longer each time."""
    limits = draft.session.limits
    earlier = limits.lessons.get(name)
    strikes = min(earlier.strikes + (name not in _in_force(limits)), _MOST_STRIKES) if earlier else 1
    until = draft.session.next_item + (_STATED_ITEMS if stated else _GUESS_ITEMS) * _BACK_OFF ** (strikes - 1)
    lesson = Lesson(cause, until, strikes, refused, stated)
    _set(draft, replace(limits, **{name: value}, lessons=limits.lessons | {name: lesson}))


def assume_accident(draft: Draft) -> None:
    limits = draft.session.limits
    _set(draft, replace(limits, lessons=limits.lessons | {ACCIDENT: Lesson("", until=0)}))


def expire(draft: Draft) -> None:
    lessons = _in_force(draft.session.limits)
    _lift(draft, [name for name, lesson in lessons.items() if lesson.until <= draft.session.next_item])


def drop_guesses(draft: Draft) -> bool:
    """Lifts the sizes that no error stated, and a calibration that is hard to believe. False if there are none."""
    before, lessons = len(draft.events), _in_force(draft.session.limits)
    _lift(draft, [name for name in ("budget", "body_bytes") if name in lessons and not lessons[name].stated])
    if is_implausible(draft.session.calibration):
        draft.emit(Calibrated(Calibration()))
    return len(draft.events) > before


def note_accepted(draft: Draft, stats: RequestStats) -> None:
    """Forgets each limit that an accepted request disproves, by being as large as the one that was refused."""
    limits = draft.session.limits
    sizes = {"budget": draft.as_predicted(stats.estimate), "body_bytes": stats.size, "images": stats.images}
    forget(draft, [name for name, lesson in limits.lessons.items() if 0 < lesson.refused <= sizes.get(name, 0)])


def forget(draft: Draft, names: Collection[str]) -> None:
    limits = draft.session.limits
    lessons = {name: lesson for name, lesson in limits.lessons.items() if name not in names}
    _set(draft, replace(_without(limits, names), lessons=lessons))


def reset(draft: Draft) -> None:
    """`context/reset`."""
    if draft.session.attempt:
        draft.emit(Tried(None))
    _set(draft, Limits())
    if draft.session.calibration != Calibration():
        draft.emit(Calibrated(Calibration()))


def listed(draft: Draft) -> tuple[Learned, ...]:
    session, calibration = draft.session, draft.session.calibration
    rows = [
        Learned(_NAMES[name], getattr(session.limits, name), lesson.cause, max(lesson.until - session.next_item, 0))
        for name, lesson in _in_force(session.limits).items()
    ]
    if calibration.reported and calibration.estimate:
        cause = f"the provider counted {calibration.reported:,} tokens where we counted {calibration.estimate:,}"
        rows.append(Learned("calibration", round(calibration.reported / calibration.estimate, 2), cause))
    return tuple(rows)


def _in_force(limits: Limits) -> dict[str, Lesson]:
    names = (name for name in _NAMES if getattr(limits, name) != getattr(_NONE, name))
    return {name: limits.lessons.get(name, _UNRECORDED) for name in names}


def _lift(draft: Draft, names: Iterable[str]) -> None:
    """Their lessons stay, to count the strikes."""
    _set(draft, _without(draft.session.limits, names))


def _without(limits: Limits, names: Iterable[str]) -> Limits:
    return replace(limits, **{name: getattr(_NONE, name) for name in names if name in _NAMES})


def _set(draft: Draft, limits: Limits) -> None:
    old = draft.session.limits
    if limits != old:
        draft.emit(Limited(limits))
    if limits.strict_roles != old.strict_roles:
        draft.emit(Rewritten("refusal"))
        recount(draft)
