"""The summary that needs no model: what the agent said, in whole paragraphs, each message under its item id.

The ledger holds the user's words and the state, so this holds what it lacks: what was found, decided and reported.
A message's later lines are indented, so that no quoted text can pass for another message.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import filterfalse, groupby
from typing import NamedTuple

from sidecar.compaction.selection import Line, select, sentences
from sidecar.compaction.summary import SummaryResult, bounded
from sidecar.draft import Draft
from sidecar.history import injected, outcomes, rounds, tools
from sidecar.history.items import Entry
from sidecar.history.names import TICKET
from sidecar.history.rounds import Exchange
from sidecar.history.standing import states_a_rule
from sidecar.pruning.excerpts import clip
from sidecar.tokens.counter import Counter
from sidecar_protocol.compactions import Fact, Summary

NAME, VERSION = "extractive", "extractive-2"

_MESSAGE = re.compile(r"^\[(\d+)\] (?:([^:\n]{1,60}): )?(.*(?:\n+ .*)*)\n?|^(.+)", re.MULTILINE)
_PARAGRAPH = re.compile(r"(?:^ *```(?s:.*?)^ *```.*\n?|^.*\S.*\n?)+", re.MULTILINE)
_LONGEST_PARAGRAPH, _LONGEST_MESSAGE, _LONGEST_REPORT = 1200, 12_000, 3000  # Characters.
_LONGEST_REMARK = 300  # Characters. So little, said beside a call, mostly announces it.
_ANNOUNCEMENT = re.compile(r"(?:\w+,? ){0,2}(?:let(?: me|['’]s)|I['’](?:ll|m going))\b.{0,120}|.*[:：]", re.IGNORECASE)
_LEAST_NEWS = 16  # Bytes, which weigh scripts alike. "Good question." has fewer.
_AGENT, _WORKING = "Agent", "Agent, at work"
_FIRST_STEPS = 3
_TOKENS_PER_STEP = 8


class _Paragraph(NamedTuple):
    """`item_id` is 0 in a model's summary. A paragraph with a `weight` of 2 ages twice as fast."""

    item_id: int
    speaker: str
    text: str
    weight: float = 1


def summarize(draft: Draft, entries: Sequence[Entry], allowance: int) -> SummaryResult:
    # In a backlog, the newer steps alone would fill the allowance several times.
    passed_over = range(2 * _FIRST_STEPS, len(entries) - allowance // _TOKENS_PER_STEP)
    kept = _newest(list(_timeline(draft, entries, passed_over)), allowance, draft.rules.count)
    said = [Fact(clip(each.text, 240), (each.item_id,)) for each in kept if each.speaker in (_AGENT, _WORKING)]
    return SummaryResult(
        _text(kept),
        NAME,
        VERSION,
        known_facts=bounded(next(facts) for _, facts in groupby(said, key=lambda fact: fact.item_ids)),
        open_questions=bounded(fact for fact in said[-1:] if fact.text.endswith(("?", "？"))),
        evidence_ids=bounded(Fact(name, (each.item_id,)) for each in kept for name in TICKET.findall(each.text)),
    )


def merge(earlier: Sequence[Summary], new: SummaryResult, allowance: int, count: Counter) -> SummaryResult:
    """Joins a new extract to the earlier summaries, thinned to `allowance`. Facts keep their sources."""
    parts: list[Summary | SummaryResult] = [*earlier, new]
    return SummaryResult(
        thinned("\n".join(part.text for part in parts), allowance, count),
        NAME,
        VERSION,
        bounded(fact for part in parts for fact in part.known_facts),
        new.open_questions,
        bounded(fact for part in parts for fact in part.evidence_ids),
    )


def thinned(text: str, allowance: int, count: Counter) -> str:
    """The paragraphs most worth keeping of any summary, or of several."""
    found: list[_Paragraph] = []
    for item_id, speaker, said, prose in _MESSAGE.findall(text):
        found += _paragraphs(int(item_id), speaker, said.replace("\n ", "\n")) if item_id else ()
        found += (_Paragraph(0, "", each) for each in ([prose] if len(prose) < 400 else sentences(prose)) if each)
    return _text(_newest(list(dict.fromkeys(found)), allowance, count))


def without_items(text: str, ids: Collection[int]) -> str:
    return _MESSAGE.sub(lambda found: "" if found[1] and int(found[1]) in ids else found[0], text).rstrip("\n")


def _newest(found: Sequence[_Paragraph], allowance: int, count: Counter) -> list[_Paragraph]:
    """Chooses a model's prose first, then the opening steps, and then the paragraphs that have aged least."""
    newest, lines = max((each.item_id for each in found), default=0), []
    for at, each in enumerate(found):
        rank = -(newest - each.item_id + 10) * each.weight
        if not each.item_id:
            is_binding = at == 0 or each.text.startswith("#") or states_a_rule(each.text) or TICKET.search(each.text)
            rank = 1 + bool(is_binding) + at / len(found)
        lines.append(Line(_text([each]), max(rank, -12) if at < _FIRST_STEPS and len(each.text) < 400 else rank))
    return [found[index] for index in select(lines, allowance, count)]


def _text(paragraphs: Sequence[_Paragraph]) -> str:
    messages = []
    for (item_id, speaker), group in groupby(paragraphs, key=lambda each: each[:2]):
        text = ("\n\n" if item_id else "\n").join(each.text for each in group)
        label = f"[{item_id}] {speaker}: " if speaker else f"[{item_id}] "
        messages.append(label + re.sub(r"\n(?=.)", "\n ", text) if item_id else text)
    return "\n".join(messages)


def _paragraphs(item_id: int, speaker: str, text: str) -> Iterator[_Paragraph]:
    """Splits a message. Its opening lasts longest; code, tables, remarks at work and what others said go first."""
    lead, is_first = "", True
    for found in _PARAGRAPH.findall(text[:_LONGEST_MESSAGE]):
        paragraph = lead + found.rstrip()
        if "\n" not in found.strip() and (found.startswith("#") or found.rstrip().endswith((":", "：", "**", "---"))):
            lead = f"{paragraph}\n"  # A heading stays with what it introduces.
            continue
        weight = (1 if is_first else 2) * (3 if speaker != _AGENT or "```" in found or "\n|" in found else 1)
        lead, is_first = "", False
        yield _Paragraph(item_id, speaker, _within(paragraph, _LONGEST_PARAGRAPH), weight)
    if lead:
        yield _Paragraph(item_id, speaker, _within(lead.rstrip(), _LONGEST_PARAGRAPH), 1 if speaker == _AGENT else 9)


def _within(text: str, most: int) -> str:
    return (
        text if len(text) <= most else f"{max(text[: most - 2].rpartition(chr(10))[0], text[: most // 2], key=len)} …"
    )


def _timeline(draft: Draft, entries: Sequence[Entry], passed_over: range) -> Iterator[_Paragraph]:
    """Yields what was said and how calls went, except for the calls at the indexes `passed_over`."""
    exchanges: dict[int, list[Exchange]] = {}
    for exchange in rounds.exchanges(entries, draft.spans):
        exchanges.setdefault(exchange.asker.id, []).append(exchange)
    # The task stays in the request across compactions, and an earlier summary has its line already.
    told = max((last for summary in draft.history.summaries for _, last in summary.source_ids[-1:]), default=0)
    for index, entry in enumerate(entries):
        if entry.id <= (told if entry.kind == "user" else 0) or (entry.calls and index in passed_over):
            continue
        if words := injected.user_words(entry):
            yield _Paragraph(entry.id, "User", clip(words, 80), 3)
        elif entry.synthetic == injected.SUMMARY:
            yield from _paragraphs(entry.id, "An earlier summary", entry.text_of("user"))
        elif entry.form == "notice" or entry.synthetic in (injected.TASK_NOTICE, injected.INTERRUPTION):
            yield from _paragraphs(entry.id, "Notice from the host", _within(entry.text_of("user"), _LONGEST_REPORT))
        said = entry.text_of("assistant").strip()
        is_remark = entry.id in exchanges and len(said) < _LONGEST_REMARK
        if not is_remark or len("".join(filterfalse(_ANNOUNCEMENT.fullmatch, sentences(said))).encode()) >= _LEAST_NEWS:
            yield from _paragraphs(entry.id, _WORKING if is_remark else _AGENT, said)
        for exchange in exchanges.get(entry.id, ()):
            yield from _outcome(draft, exchange, is_early=index < 2 * _FIRST_STEPS and not told)


def _outcome(draft: Draft, exchange: Exchange, is_early: bool) -> Iterator[_Paragraph]:
    """Tells of the first calls, of those that failed or have no result, and of work given to a sub-agent."""
    call, result, kind = exchange.call, exchange.result, tools.kind_of(exchange.call, draft.options.tool_kinds)
    what = clip(f"{call.name} {', '.join(tools.paths_of(call)) or tools.command_of(call)}", 120)
    if exchange.answerer is None or result is None:
        yield from () if call.is_async else [_Paragraph(exchange.asker.id, "Called", f"{what} → outcome unknown", 3)]
    elif (failure := outcomes.failure_of(result)) is not None:
        yield _Paragraph(exchange.asker.id, "Called", clip(f"{what} → failed: {failure}", 400), 3)
    elif kind == "other" and _is_prose(brief := tools.argument_text(call)):
        name = clip(call.name, 40).replace(":", " ")
        yield from _paragraphs(exchange.asker.id, f"Agent to {name}", _within(brief, _LONGEST_REPORT))
        yield from _paragraphs(exchange.answerer.id, f"Result of {name}", _within(result.text, _LONGEST_REPORT))
    elif is_early:
        yield _Paragraph(exchange.asker.id, "Called", what, 3)


def _is_prose(text: str) -> bool:
    """Whether a call's text reads as a brief for a sub-agent, and not as a pattern or a path."""
    opening = text[:600]
    return len(opening) > 200 and sum(each.isalpha() or each in " ,." for each in opening) > 0.8 * len(opening)
