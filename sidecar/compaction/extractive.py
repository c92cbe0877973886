"""The summary that needs no model: a timeline in the conversation's own words, each line with its item id.

The ledger already holds the user's words, the files and the commands, so this favours what it lacks: what the
agent found, decided and reported.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from sidecar.compaction.selection import Line, select, sentences
from sidecar.compaction.summary import SummaryResult, bounded
from sidecar.draft import Draft
from sidecar.history import injected, rounds, tools
from sidecar.history.items import Call, Entry, Item
from sidecar.history.names import TICKET
from sidecar.history.rounds import Exchange
from sidecar.history.standing import states_a_rule
from sidecar.pruning.excerpts import clip
from sidecar.tokens.counter import Counter
from sidecar_protocol.compactions import Fact, Summary
from sidecar_protocol.options import ToolKind

NAME, VERSION = "extractive", "extractive-1"

_ITEM = re.compile(r"\[(\d+)\] ")
_GIVES_A_REASON = re.compile(
    r"\b(?:because|cause[ds]?|found|decided|instead|so\Wthat|turns\Wout|the\W(?:issue|problem|bug|fix)|fail\w*|pass\w*)"
    r"\b|因為|因为|原因|問題|问题|發現|发现|決定|决定|完成",
    re.ASCII | re.IGNORECASE,
)
_LAYOUT = re.compile(r"^[ \t]{0,8}(?:\|.*|#{1,6} |-{3,}$)|\*\*", re.MULTILINE)
_VERDICT = re.compile(r"\b(?:pass(?:ed|ing)?|ok|succe\w+|fail\w*|errors?|warnings?|files? changed)\b", re.IGNORECASE)
_FIRST_STEPS = 4
_TOKENS_PER_STEP = 8
_LATEST, _OPENING, _ANSWER, _REQUEST, _FINDING, _ACTION, _ASIDE = range(6, -1, -1)


def summarize(draft: Draft, entries: Sequence[Entry], allowance: int) -> SummaryResult:
    # In a backlog, the newer steps alone would fill the allowance several times.
    passed_over = range(2 * _FIRST_STEPS, len(entries) - allowance // _TOKENS_PER_STEP)
    lines = _ranked(list(_timeline(draft, entries, passed_over)))
    return _with_provenance(select(lines, allowance, draft.rules.count).lines)


def merge(earlier: Sequence[Summary], new: SummaryResult, allowance: int, count: Counter) -> SummaryResult:
    """Joins a new extract to the earlier summaries, thinned to `allowance`. Facts keep their sources."""
    parts: list[Summary | SummaryResult] = [*earlier, new]
    before = thinned("\n".join(summary.text for summary in earlier), allowance, count)
    return SummaryResult(
        f"{before}\n{new.text}".strip(),
        NAME,
        VERSION,
        bounded(fact for part in parts for fact in part.known_facts),
        new.open_questions,
        bounded(fact for part in parts for fact in part.evidence_ids),
    )


def thinned(text: str, allowance: int, count: Counter) -> str:
    """The most telling lines of any summary, or of several."""
    pieces = [
        piece
        for line in filter(str.strip, text.splitlines())
        for piece in ([line] if _ITEM.match(line) or len(line) < 400 else sentences(line))
    ]
    lines = _ranked([Line(clip(piece, 320), _rank_in_summary(piece)) for piece in pieces])
    return "\n".join(select(lines, allowance, count).lines)


def without_items(text: str, ids: Collection[int]) -> str:
    return "\n".join(line for line in text.splitlines() if not ((item := _ITEM.match(line)) and int(item[1]) in ids))


def _with_provenance(lines: list[str]) -> SummaryResult:
    quoted = [Fact(line[item.end() :], (int(item[1]),)) for line in lines if (item := _ITEM.match(line))]
    said = [fact for fact in quoted if fact.text.startswith("Agent")]
    return SummaryResult(
        "\n".join(lines),
        NAME,
        VERSION,
        known_facts=bounded(
            fact for fact in quoted if _GIVES_A_REASON.search(fact.text) or "in answer" in fact.text[:20]
        ),
        open_questions=bounded(fact for fact in said[-1:] if fact.text.endswith(("?", "？"))),
        evidence_ids=bounded(Fact(each, fact.item_ids) for fact in quoted for each in TICKET.findall(fact.text)),
    )


def _rank_in_summary(piece: str) -> float:
    if states_a_rule(piece) or TICKET.search(piece) or piece.startswith("#"):
        return _ANSWER
    if "] User: " in piece[:20] or "] Agent, in answer: " in piece[:32]:
        return _REQUEST
    return _FINDING if _GIVES_A_REASON.search(piece) else _ACTION


def _ranked(lines: list[Line]) -> list[Line]:
    """Raises the first steps, which set the scene. After them, the later of two equals wins."""
    return [
        Line(text, max(rank, _OPENING) + 1 - at / len(lines) if at < _FIRST_STEPS else rank + at / len(lines))
        for at, (text, rank) in enumerate(lines)
    ]


def _timeline(draft: Draft, entries: Sequence[Entry], passed_over: range) -> Iterator[Line]:
    """Yields a line for each thing said or done, except for the calls at the indexes `passed_over`."""
    exchanges: dict[int, list[Exchange]] = {}
    for exchange in rounds.exchanges(entries, draft.spans):
        exchanges.setdefault(exchange.asker.id, []).append(exchange)
    last_said = next((entry for entry in reversed(entries) if entry.text_of("assistant").strip()), None)
    # The task stays in the request across compactions, and an earlier summary has its line already.
    told = max((last for summary in draft.history.summaries for _, last in summary.source_ids[-1:]), default=0)
    for index, entry in enumerate(entries):
        if _is_only_results(entry) or ((calls := entry.calls) and index in passed_over):
            continue
        if entry.id > (told if entry.kind == "user" else 0):
            ends_turn = not calls and (index + 1 == len(entries) or entries[index + 1].kind == "user")
            yield from filter(None, (_said_to_agent(entry), _said_by_agent(entry, ends_turn, entry is last_said)))
            if entry.id in exchanges:
                yield from _done(draft, exchanges[entry.id])


def _is_only_results(entry: Entry) -> bool:
    return entry.items[-1].kind == "tool_result" and not entry.synthetic and entry.form != "notice"


def _said_to_agent(entry: Entry) -> Line | None:
    if words := injected.user_words(entry):
        return Line(f"[{entry.id}] User: {clip(words, 100)}", _REQUEST)
    if entry.synthetic == injected.SUMMARY:
        return Line(f"[{entry.id}] An earlier summary: {clip(entry.text_of('user'), 1200)}", _ANSWER)
    if entry.form == "notice" or entry.synthetic in (injected.TASK_NOTICE, injected.INTERRUPTION):
        return Line(f"[{entry.id}] Notice from the host: {clip(entry.text_of('user'), 200)}", _FINDING)
    return None


def _said_by_agent(entry: Entry, ends_turn: bool, is_latest: bool) -> Line | None:
    if not (text := entry.text_of("assistant").strip()):
        return None
    opening = f"[{entry.id}] {'Agent, in answer' if ends_turn else 'Agent'}: "
    if is_latest:
        return Line(opening + _gist(text, 600), _LATEST)
    if ends_turn:
        return Line(opening + _gist(text, 320), _ANSWER)
    telling = _GIVES_A_REASON.search(text[:2000]) or TICKET.search(text[:2000])
    return Line(opening + _gist(text, 240), _FINDING if telling else _ASIDE)


def _gist(text: str, most: int) -> str:
    """The opening, then the sentences that give a reason, a result or a question. Code and tables are left out."""
    prose = sentences(_LAYOUT.sub("", "\n".join(text[:8000].split("```")[::2])))
    if sum(map(len, prose)) > most:
        prose[1:] = [
            each
            for each in prose[1:]
            if _GIVES_A_REASON.search(each) or TICKET.search(each) or each.endswith(("?", "？"))
        ] or prose[1:]
    return clip(" ".join(prose) or text, most)


def _done(draft: Draft, exchanges: Sequence[Exchange]) -> Iterator[Line]:
    times: dict[str, int] = {}
    rank: float = _ASIDE
    for exchange in exchanges:
        kind = tools.kind_of(exchange.call, draft.options.tool_kinds)
        if kind == "plan" or (exchange.answerer is None and exchange.call.is_async):
            continue
        step = _step(exchange.call, kind, exchange.result)
        times[step.text], rank = times.get(step.text, 0) + 1, max(rank, step.rank)
    if times:
        listed = "; ".join(step if count == 1 else f"{step} (×{count})" for step, count in times.items())
        yield Line(f"[{exchanges[0].asker.id}] Called {clip(listed, 400)}", rank)


def _step(call: Call, kind: ToolKind, result: Item | None) -> Line:
    paths = ", ".join(path.rpartition("/")[2] for path in tools.paths_of(call)) if kind in ("read", "edit") else ""
    step = f"{clip(call.name, 40)} {clip(paths or tools.command_of(call), 70)}".strip()
    if result is None:
        return Line(f"{step} → outcome unknown", _FINDING)
    if (failure := tools.failure_of(result)) is not None:
        return Line(f"{step} → failed: {clip(failure, 100)}", _ACTION)
    if kind != "read" and (evidence := _evidence_line(result.text)):
        return Line(f"{step} → {evidence}", _ACTION)
    if kind == "run" and (verdict := _verdict(result.text)):
        return Line(f"{step} → {verdict}", _ACTION)
    if kind == "other" and _is_prose(result.text):
        return Line(f"{step} → {_gist(result.text, 200)}", _ACTION)
    return Line(step, _ACTION if kind == "edit" else _ASIDE)


def _evidence_line(text: str) -> str:
    return next((clip(line, 100) for line in text[:1000].splitlines() if TICKET.search(line)), "")


def _verdict(output: str) -> str:
    """Returns the short last line in which a test runner, a compiler or git says how it went."""
    last = output[-400:].strip().rpartition("\n")[2]
    return clip(last, 80) if len(last) <= 120 and _VERDICT.search(last) else ""


def _is_prose(text: str) -> bool:
    """Whether a result reads as a sub-agent's report or a fetched page, and not as a listing."""
    opening = text[:600]
    return len(opening) > 200 and sum(each.isalpha() or each in " ,." for each in opening) > 0.9 * len(opening)
