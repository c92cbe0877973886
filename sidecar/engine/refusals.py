"""Heals a refused request: tries one remedy at a time, and undoes each that does not help."""

from collections.abc import Iterator
from contextlib import suppress
from zlib import crc32

from msgspec.json import encode
from msgspec.structs import replace

from sidecar.dialects.provider_errors import Complaint, Diagnosis, complaint_in, diagnose, may_be_mended, without_names
from sidecar.draft import Draft
from sidecar.engine import learned, shrinking, suspects, trials
from sidecar.engine.fallback import Fallback
from sidecar.engine.preparing import prepare
from sidecar.engine.request_stats import RequestStats
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history import ranges, standing
from sidecar.history.state import Attempt
from sidecar_protocol.context import PrepareParams, ProviderError, ReportResult

_MOST_REMEDIES = 12
_MOST_PLACES = 3
"""After this many errors that each named another place, the remedy is for the whole history."""
_MOST_BLIND_SHRINKS = 4
_SMALLER = 0
"""Stands in `Attempt.tried` for a smaller request."""
_NAMED_ITEMS = 5


def heal(draft: Draft, error: ProviderError, stats: RequestStats) -> ReportResult:
    body = without_names(error.body, {call.name for entry in draft.history.entries for call in entry.calls})
    diagnosis, complaint = diagnose(error.status, body), complaint_in(error.status, body)
    if not may_be_mended(error.status, body):
        return ReportResult(False, diagnosis.cause, _too_large_for_rate(draft, diagnosis, stats))
    last = draft.session.attempt
    is_outdated = last is not None and stats.attempt < last.number and not last.gave_up
    if is_outdated or stats.model != draft.session.profile.model.name:
        return ReportResult(True, diagnosis.cause)
    attempt = _next_attempt(draft, diagnosis, complaint)
    if attempt.gave_up:
        return ReportResult(False, diagnosis.cause)
    if complaint is None:
        found = _smaller(draft, attempt, diagnosis, stats)
    else:
        found = next(_remedies(draft, attempt, complaint, diagnosis, stats), None)
    if found is None:
        return ReportResult(False, diagnosis.cause, _give_up(draft, attempt, diagnosis, complaint, stats))
    trial, attempt = found
    draft.adopt(trial)
    # A smaller budget is announced at once. Other remedies wait until they have worked.
    if attempt.tried == (_SMALLER,):
        draft.emit(ev.Tried(replace(attempt, notice="")))
        return ReportResult(True, diagnosis.cause, attempt.notice or None)
    draft.emit(ev.Tried(attempt))
    return ReportResult(True, diagnosis.cause)


def next_request(draft: Draft, stats: RequestStats, *events: ev.Event) -> RequestStats | None:
    """Measures the request that would follow `events`, on a copy. None if it would be refused."""
    trial = draft.trial()
    trial.emit(*events)
    with suppress(Refusal):
        prepare(trial, PrepareParams(trial.session.id, reminder=stats.reminder), Fallback("a trial"))
        return RequestStats.of(trial)
    return None


def _next_attempt(draft: Draft, diagnosis: Diagnosis, complaint: Complaint | None) -> Attempt:
    """Judges the last remedy. It helped if it was aimed at an error that has now given way to another."""
    last, path = draft.session.attempt, draft.dialect.path_in_error(complaint.text) if complaint else ()
    is_filtered = complaint is not None and complaint.is_filtered
    # A filter's wording may vary from one refusal to the next.
    error = crc32(encode([diagnosis.cause, "filter" if is_filtered else complaint and complaint.suspects, path]))
    if last and last.error == error:
        return last if last.gave_up else Attempt(last.number + 1, error, last.tried, last.is_explained)
    if last and is_filtered and not (path or last.is_explained or last.gave_up):
        # A filter reads only valid requests, so the guess was right. Undoing it would bring its error back.
        draft.warnings += filter(None, [_notice_of_kept_guess(draft) if last.temporary else last.notice])
    elif last and (last.temporary or not last.is_explained):
        trials.undo(draft)
    elif last and last.notice:
        draft.warnings.append(last.notice)
    draft.emit(ev.Baselined())
    # A filter does not say what it objects to.
    is_explained = complaint is None or bool(path or (complaint.suspects and not is_filtered))
    return Attempt(last.number + 1 if last and not last.gave_up else 1, error, is_explained=is_explained)


def _notice_of_kept_guess(draft: Draft) -> str:
    baseline, now = draft.session.baseline, {entry.id: entry.raw for entry in draft.history.messages}
    before = baseline.history.messages if baseline else []
    changed = [entry.id for entry in before if entry.id > 0 and now.get(entry.id) != entry.raw]
    return _notice(f"without parts of its history{_listed(changed)}")


def _notice(without: str) -> str:
    return f"The provider refused the request, so it goes on {without}. The originals stay in the transcript."


def _smaller(draft: Draft, attempt: Attempt, diagnosis: Diagnosis, stats: RequestStats) -> tuple[Draft, Attempt] | None:
    trial = draft.trial()
    shrinking.shrink(trial, diagnosis, stats)
    if not _is_smaller(trial, stats):
        return None
    budget, lesson, notice = trial.session.budget, trial.session.limits.lessons.get("budget"), ""
    # A stated window, or a budget near the declared one, is routine and shows only in the status.
    is_routine = diagnosis.cause != "rate_limit" and (diagnosis.limit or 2 * budget > draft.session.budget)
    if lesson and lesson.strikes == 1 and not (is_routine or attempt.tried):
        notice = (
            f"The budget is {budget:,} tokens for a while, since {lesson.cause}. "
            f"`sidecar reset {draft.session.id}` lifts it."
        )
    return trial, replace(attempt, tried=(*attempt.tried, _SMALLER), notice=notice)


def _is_smaller(trial: Draft, stats: RequestStats) -> bool:
    after = next_request(trial, stats)
    return bool(after and (after.estimate < stats.estimate or after.size < stats.size or after.images < stats.images))


def _remedies(
    draft: Draft, attempt: Attempt, complaint: Complaint, diagnosis: Diagnosis, stats: RequestStats
) -> Iterator[tuple[Draft, Attempt]]:
    """Yields each remedy that is yet to be tried and gives a request that fits, on a copy of the draft."""
    if attempt.number > _MOST_REMEDIES:
        return
    if not complaint.text and set(attempt.tried) <= {_SMALLER} and len(attempt.tried) < _MOST_BLIND_SHRINKS:
        yield from _blindly_smaller(draft, attempt, stats)
    start = draft.trial()
    trials.undo(start)
    uses_place = attempt.number - len(attempt.tried) <= _MOST_PLACES
    place = suspects.place_of(start, complaint) if uses_place else suspects.Place()
    refused = start.render(None), draft.render(None)
    ladder = suspects.remedies(start, complaint, place)
    if complaint.is_filtered and len(attempt.tried) == _MOST_REMEDIES - 1:
        ladder.reverse()  # The last attempt goes to the remedy that is surest to work.
    for remedy in ladder:
        trial = start.trial()
        suspects.apply(trial, remedy)
        events = trial.events[len(start.events) :]
        edits = [each for each in events if isinstance(each, ev.Replaced | ev.Removed)]
        digest = crc32(encode([edits, [entry.raw for entry in trial.history.head]])) + 1
        if digest in attempt.tried or trial.render(None) in refused or next_request(trial, stats) is None:
            continue
        if diagnosis.cause == "reasoning" == remedy.suspect:
            learned.learn(trial, "binds_reasoning", True, "the provider refused a thinking signature", stated=True)
        tried, changed = (*attempt.tried, digest), _changed_items(events)
        without = f"without {remedy.what}{_listed(changed)}"
        is_guess = not attempt.is_explained or (complaint.is_filtered and not place.ids.issuperset(changed))
        if is_guess and _may_be_accident(start, changed):
            learned.assume_accident(trial)
            notice = f"The provider's content filter refused the request, so this once it was sent {without}."
            yield trial, replace(attempt, tried=tried, temporary=True, notice=notice if complaint.is_filtered else "")
        else:
            yield trial, replace(attempt, tried=tried, notice=_notice(without))


def _may_be_accident(draft: Draft, changed: list[int]) -> bool:
    """Whether a remedy takes what this model has accepted before, for a refusal that has not come twice."""
    if not draft.session.calibration.reported or learned.ACCIDENT in draft.session.limits.lessons:
        return False
    return not suspects.newest_step(draft).issuperset(changed)


def _blindly_smaller(draft: Draft, attempt: Attempt, stats: RequestStats) -> Iterator[tuple[Draft, Attempt]]:
    """Takes a refusal without a word for an overflow. The first is more likely an accident, so nothing of it lasts."""
    trial, baseline = draft.trial(), draft.session.baseline
    shrinking.guess_budget(trial, stats, "and gave no reason")
    if baseline and _is_smaller(trial, stats):
        is_first = "budget" not in baseline.limits.lessons
        notice = "The provider refused a request and gave no reason. " + (
            "A smaller one is sent in its place, this once."
            if is_first
            else f"It has done so before, so the budget is {trial.session.budget:,} tokens for a while. "
            f"Check contextWindow, or run `sidecar reset {draft.session.id}`."
        )
        yield (
            trial,
            replace(
                attempt, tried=(*attempt.tried, _SMALLER), temporary=is_first, notice="" if attempt.tried else notice
            ),
        )


def _give_up(
    draft: Draft, attempt: Attempt, diagnosis: Diagnosis, complaint: Complaint | None, stats: RequestStats
) -> str:
    """Undoes the remedies, and says what the user can do."""
    trials.undo(draft)
    if complaint is None:
        stated = draft.trial()
        shrinking.keep_stated_window(stated, diagnosis)
        if next_request(stated, stats):
            draft.adopt(stated)
        draft.emit(ev.Tried(None))
        return (
            "Nothing more can leave the request. Shorten the system text, the tools or the latest user message, "
            "or use a model with higher limits."
        )
    draft.emit(ev.Tried(replace(attempt, gave_up=True, is_explained=False)))
    refuser = "The provider's content filter" if complaint.is_filtered else "The provider"
    is_whole = attempt.number == len(attempt.tried) + 1  # Otherwise the remedies for other errors may have stayed.
    outcome = "no change to the history helped, so it is as it was" if is_whole else "no further change helped"
    advice = _advice(draft, complaint)
    return f"{refuser} refused the request, and {outcome}. {advice} You can also switch to another model."


def _advice(draft: Draft, complaint: Complaint) -> str:
    """Says what may still help. Under `passthrough` the agent sends its own copy, which undoes a rewind here."""
    session, is_agents = draft.session.id, draft.options.passthrough
    item = min((each for each in suspects.place_of(draft, complaint).ids if each > 0), default=0)
    entry = draft.entry(item)
    rewind = "in the agent" if is_agents else f"with `sidecar rewind {session} --to-turn N`"
    if entry is None and complaint.is_filtered:
        return (
            "Send your latest message again in other words, and the refused one will be left out. If that fails too, "
            f"go back to before it {rewind}, and check the system text, the rule files, the tools and the pins."
        )
    if entry is None:
        return (
            "Check the model, the tools and the settings. "
            f"If they are right, go back to before the refusals began {rewind}, or start a new conversation."
        )
    points = f"The error points to item {item}"
    if item in draft.history.pinned:
        return f"{points}, which is pinned: run `sidecar unpin {session} --item {item}`, and try again."
    if item not in suspects.latest_words(draft) and (entry.kind == "system" or standing.blocks_of(entry)):
        return f"{points}, which holds system text or a rule file: change that, and start a new conversation."
    if is_agents:
        return (
            f"{points}, which `sidecar show {session} {item}` prints. "
            "Go back to before it in the agent, or start a new conversation there."
        )
    return f"{points}: `sidecar rewind {session} --before-item {item}` goes back to before it."


def _changed_items(events: list[ev.Event]) -> list[int]:
    sources = ranges.union(*(event.source_ids for event in events if isinstance(event, ev.Reduced)))
    return list(ranges.ids(sources))


def _listed(ids: list[int]) -> str:
    if len(ids) > _NAMED_ITEMS:
        return f" ({len(ids):,} items)"
    return f" (item{'s' * (len(ids) > 1)} {', '.join(map(str, ids))})" if ids else ""


def _too_large_for_rate(draft: Draft, diagnosis: Diagnosis, stats: RequestStats) -> str | None:
    """Warns where the error gives only the limit. Cached tokens may not count against it, so nothing is changed."""
    sent = draft.as_predicted(stats.estimate)
    if diagnosis.cause != "rate_limit" or not diagnosis.limit or sent <= diagnosis.limit:
        return None
    return (
        f"The request has about {sent:,} tokens, and the provider's rate limit is {diagnosis.limit:,}. "
        "If waiting does not help, compact the session or lower contextWindow."
    )
