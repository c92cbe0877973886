"""Summaries in levels. A new one covers only new material; at the cap it also covers, and replaces, the active ones.

Only the newest shows a goal, a state and a next step. Merging within the new summary needs no call of its own,
so the provider's cache serves it like any other.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from sidecar.compaction import extractive, sections
from sidecar.compaction.cut import Cut
from sidecar.compaction.levels import FRAMING_TOKENS, levels_of, room_for_summaries, summary_allowance
from sidecar.compaction.summary import SummaryResult
from sidecar.draft import Draft
from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar_protocol.compactions import Summary

_OVERTAKEN = "Any goal, state or next step below is out of date: go by the newest summary."


def due_to_merge(draft: Draft) -> tuple[Summary, ...]:
    """Returns the history in the active summaries, at the cap or if one more could miss the target.

    Never a lone one, or it would be rewritten on every pass.
    """
    active, levels = draft.history.summaries, levels_of(draft)
    sizes = [*(summary.tokens for summary in active), summary_allowance(draft, levels)]
    is_crowded = sum(sizes) + FRAMING_TOKENS * len(sizes) > room_for_summaries(draft, levels)
    is_due = len(active) >= (2 if is_crowded else draft.options.max_summaries)
    return tuple(_as_history(draft, summary) for summary in active) if is_due else ()


def to_be_rewritten(draft: Draft) -> tuple[Summary, ...]:
    """Returns the summaries that a model's next one replaces: all, if they are due or one's state cannot be removed."""
    active = draft.history.summaries
    is_tangled = any(each.summarizer != extractive.NAME and not sections.is_divided(each.text) for each in active)
    return active if is_tangled or due_to_merge(draft) else ()


def as_shown(draft: Draft, summaries: Sequence[Summary]) -> tuple[Summary, ...]:
    """Returns summaries as a model reads them: the newest whole, and of the others only the history."""
    return (*(_as_history(draft, summary) for summary in summaries[:-1]), *summaries[-1:])


def _as_history(draft: Draft, summary: Summary) -> Summary:
    if summary.summarizer == extractive.NAME:
        return summary
    text = sections.history_of(summary.text)
    if text == summary.text and not sections.is_divided(text):
        return replace(summary, text=f"{_OVERTAKEN}\n{text}")  # `FRAMING_TOKENS` has room for the note.
    return replace(summary, text=text, tokens=draft.rules.count(text))


def summary_of(draft: Draft, result: SummaryResult, cut: Cut, children: Sequence[Summary]) -> Summary:
    return Summary(
        id=draft.session.next_summary,
        level=1 + max((child.level for child in children), default=0),
        summarizer=result.summarizer,
        prompt_version=result.prompt_version,
        source_ids=ranges.union(cut.source_ids, *(child.source_ids for child in children)),
        time=draft.now,
        text=result.text,
        tokens=draft.rules.count(result.text),
        children=tuple(child.id for child in children),
        known_facts=result.known_facts,
        open_questions=result.open_questions,
        evidence_ids=result.evidence_ids,
    )


def children_of(draft: Draft, summary: Summary) -> list[Summary]:
    return [active for active in draft.history.summaries if active.id in summary.children]


def extracted(draft: Draft, entries: Sequence[Entry]) -> SummaryResult:
    return extractive.summarize(draft, entries, summary_allowance(draft, levels_of(draft)))


def without_model(draft: Draft, cut: Cut) -> Summary:
    """Extracts the cut's summary. A merge may take the room of all tiers but one, as nothing else keeps the talk."""
    result, children = extracted(draft, cut.covered), due_to_merge(draft)
    if children:
        levels = levels_of(draft)
        allowance = summary_allowance(draft, levels)
        room = min(allowance * draft.options.max_summaries, room_for_summaries(draft, levels)) - allowance // 2
        result = extractive.merge(children, result, max(room, allowance), draft.rules.count)
    return summary_of(draft, result, cut, children)
