"""What the model still knew after a compaction."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sidecar.draft import Draft
from sidecar.errors import Refusal
from sidecar.history import injected, outcomes, ranges, rounds, standing, tools
from sidecar.history.items import Entry
from sidecar.history.state import Session
from sidecar.pruning.excerpts import clip
from sidecar.recall import transcript
from sidecar.recall.inspection import compaction_rows, paths
from sidecar.recall.inspection.decisions import decisions_in
from sidecar.storage.files import refusing
from sidecar.storage.store import Store
from sidecar_protocol.overview import CompactionRow, Fate, HandoverParams, HandoverResult, Memory

_LISTED = 8
_TEXT_CHARS = 160
_SHORTEST_WORDS = 12  # Characters. Less is a "yes" or a "go on", which says nothing alone.
_MENTIONED = 0.75  # The share of a text's words that a summary must hold.
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W\u3040-\u9fff]{4,}")
_KINDS = "instruction", "decision", "file"


class _Known(NamedTuple):
    """Something that the model knew. `proof` is what a request must hold for it to count as kept."""

    kind: Literal["instruction", "decision", "file"]
    item_id: int
    text: str
    proof: str


@refusing("list the compactions")
def compactions(store: Store, session: Session) -> tuple[CompactionRow, ...]:
    return tuple(each.row for each in compaction_rows.find(store, session))


def explain(store: Store, draft: Draft, params: HandoverParams) -> HandoverResult:
    whole = _in_full(store, draft, params.number)
    return whole if params.in_full else _newest(whole)


def _newest(whole: HandoverResult) -> HandoverResult:
    """Keeps the newest few memories of each kind and fate, and counts the others by fate."""
    seen, omitted, chosen = Counter[tuple[str, str]](), Counter[str](), []
    for each in reversed(whole.memories):
        seen[each.kind, each.fate] += 1
        if seen[each.kind, each.fate] > _LISTED:
            omitted[each.fate] += 1
        else:
            chosen.append(each)
    return HandoverResult(whole.compaction, tuple(reversed(chosen)), dict(omitted))


@refusing("explain the compaction")
def _in_full(store: Store, draft: Draft, number: int | None) -> HandoverResult:
    """Compares the items that a compaction covered, and the user's words in the request before, with that after."""
    session = draft.session
    found = compaction_rows.find(store, session)
    if not found or (number or 1) > len(found):
        has = f"compactions 1 to {len(found)}" if found else "had no compaction"
        raise Refusal("invalidParams", f"Session {session.id} has {has}.", field="number")
    chosen = found[(number or len(found)) - 1]
    row, visible = chosen.row, transcript.visible_to_agent(session)
    before, after = (store.state_at(at.revision, at.before_item).history for at in (chosen.before, chosen.after))
    head = _flat(_text_of(before.head))
    earlier = (
        _Known("instruction", each.item_id, each.text, each.text)
        for each in before.ledger.user_words
        if _flat(each.text) in head and ranges.holds(visible, each.item_id)
    )
    told = (each for entry in before.messages if entry.kind == "user" for each in entry.sources or [entry.id])
    ids, summaries = ranges.union(row.source_ids, ranges.of(told)), after.head
    if row.by_agent:  # Its summary is an ordinary message, and what it kept is worth listing too.
        ids = ranges.union(ids, ranges.of(entry.id for entry in before.messages))
        summaries = [entry for entry in after.messages if not ranges.holds(before.branch, entry.id)]
    covered = list(transcript.entries(store, session, ranges.without(ids, session.history.dropped)))
    known = [*earlier, *_said_in(session, covered), *_done_in(draft, covered)]
    memories = _fates(known, _text_of(after.messages), _text_of(summaries))
    return HandoverResult(row, tuple(sorted(memories, key=lambda each: (_KINDS.index(each.kind), each.item_id))), {})


def _said_in(session: Session, entries: list[Entry]) -> Iterator[_Known]:
    for entry in entries:
        for block in standing.blocks_of(entry):
            is_scenery = injected.reason_for(block.subject) == injected.REMINDER  # The date, the shell and the like.
            if standing.rank_of(session.history, block) > standing.Rank.NOTE and block.text and not is_scenery:
                yield _Known("instruction", entry.id, re.sub(r"</?[\w -]+>", "", block.text), block.text)
        if len(words := injected.user_words(entry)) >= _SHORTEST_WORDS:
            yield _Known("instruction", entry.id, words, words)
        yield from (_Known("decision", entry.id, each, each) for each in decisions_in(entry.text_of("assistant")))


def _done_in(draft: Draft, entries: list[Entry]) -> Iterator[_Known]:
    """Yields the files that calls read or edited, and what the user said in answer to a call."""
    files = []
    for each in rounds.exchanges(entries, draft.spans):
        kind = tools.kind_of(each.call, draft.options.tool_kinds)
        if not (each.answerer and each.result):
            continue
        if words := outcomes.user_words(each.call, kind, each.result):
            yield _Known("instruction", each.answerer.id, words, words)
        elif (used := paths.used_by(each.call, kind)) and outcomes.failure_of(each.result) is None:
            text = "\n".join(one.new for one in tools.changes_by(each.call)) if kind == "edit" else each.result.text
            files += [_Known("file", each.answerer.id, path, text) for path in used]
    names = paths.one_name_each((each.text for each in files), draft.session.profile.workspace)
    yield from (each._replace(text=names[each.text]) for each in files)


def _fates(known: list[_Known], request: str, head: str) -> list[Memory]:
    """Judges each thing by its last appearance."""
    request, words = _flat(request), set(_WORD.findall(head.casefold()))

    def fate(each: _Known) -> Fate:
        if (proof := _flat(each.proof)) and proof in request:
            return "kept"
        if each.kind == "file":
            return "mentioned" if re.split(r"[/\\]", each.text)[-1] in request else "left"
        own = set(_WORD.findall(each.text[: 4 * _TEXT_CHARS].casefold()))
        return "mentioned" if own and len(own & words) >= _MENTIONED * len(own) else "left"

    last = {(each.kind, each.text): each for each in sorted(known, key=lambda each: each.item_id)}
    return [Memory(each.kind, fate(each), clip(each.text, _TEXT_CHARS), each.item_id) for each in last.values()]


def _text_of(entries: Iterable[Entry]) -> str:
    items = [item for entry in entries for item in entry.items]
    return "\n".join([*(item.text for item in items), *(tools.argument_text(c) for item in items for c in item.calls)])


def _flat(text: str) -> str:
    return " ".join(text.split())
