"""Summaries in levels: a new one covers only new material, and at the cap the active ones merge into one."""

from collections.abc import Sequence

from sidecar.compaction import extractive
from sidecar.compaction.brief import Written
from sidecar.compaction.levels import levels_of, summary_allowance
from sidecar.draft import Draft
from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar_protocol.common import IdRanges
from sidecar_protocol.compactions import Summary

# Quoted lines say less per token than a model's prose, and every later request pays for them.
_EXTRACT_OF_ALLOWANCE = 0.3
_LEAST_EXTRACT = 300


def merge_is_due(draft: Draft) -> bool:
    return len(draft.history.summaries) >= draft.options.max_summaries


def first_level(draft: Draft, written: Written, source_ids: IdRanges) -> Summary:
    """Its id is final only at the commit."""
    return _summary(draft, written, 1, source_ids, ())


def next_level(draft: Draft, written: Written) -> Summary:
    children = draft.history.summaries
    level = max(child.level for child in children) + 1
    sources = ranges.union(*(child.source_ids for child in children))
    return _summary(draft, written, level, sources, tuple(child.id for child in children))


def extracted(draft: Draft, entries: Sequence[Entry]) -> Written:
    return extractive.summarize(draft, entries, _extract_allowance(draft))


def merged_without_model(draft: Draft) -> Summary:
    return next_level(draft, extractive.merge(draft.history.summaries, _extract_allowance(draft), draft.rules.count))


def _extract_allowance(draft: Draft) -> int:
    allowance = summary_allowance(draft, levels_of(draft))
    return min(allowance, max(int(allowance * _EXTRACT_OF_ALLOWANCE), _LEAST_EXTRACT))


def _summary(draft: Draft, written: Written, level: int, source_ids: IdRanges, children: tuple[int, ...]) -> Summary:
    return Summary(
        id=0,
        level=level,
        summarizer=written.summarizer,
        prompt_version=written.prompt_version,
        source_ids=source_ids,
        time=draft.now,
        text=written.text,
        tokens=draft.rules.count(written.text),
        children=children,
        known_facts=written.known_facts,
        open_questions=written.open_questions,
        evidence_ids=written.evidence_ids,
    )
