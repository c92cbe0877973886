"""A branch's compactions, and what the model still knew after each."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sidecar.compaction.selection import sentences
from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.errors import Refusal
from sidecar.history import events, injected, outcomes, ranges, rounds, standing, tools
from sidecar.history.events import Appended, Change, Compacted, Reduced, Rewound
from sidecar.history.items import REPLY_KINDS, Entry
from sidecar.history.state import Session
from sidecar.pruning.excerpts import clip
from sidecar.recall import transcript
from sidecar.recall.inspection.lineage import Lineage, changes_until, moments
from sidecar.storage.files import refusing
from sidecar.storage.store import Store
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.compactions import Trigger
from sidecar_protocol.overview import CompactionRow, Fate, HandoverResult, Memory

_LISTED = 8
_TEXT_CHARS = 160
_SHORTEST_WORDS = 12  # Characters. Less is a "yes" or a "go on", which says nothing alone.
_MENTIONED = 0.75  # The share of a text's words that a summary must hold.
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W\u3040-\u9fff]{4,}")
_DECIDES = re.compile(
    r"\b(?:decid\w+|chose|choose|instead|because|root cause|the (?:cause|problem|issue|bug|fix) (?:is|was)"
    r"|turn(?:s|ed) out|rather than|going with)\b|决定|決定|原因|改为|改為",
    re.IGNORECASE,
)
_KINDS = "instruction", "decision", "file"


class _Known(NamedTuple):
    """Something that the model knew. `proof` is what a request must hold for it to count as kept."""

    kind: Literal["instruction", "decision", "file"]
    item_id: int
    text: str
    proof: str


@dataclass
class _Compaction:
    """A row, and the points in the log that have the requests before and after it."""

    row: CompactionRow
    before: Rewound
    after: Rewound


@refusing("list the compactions")
def compactions(store: Store, session: Session) -> tuple[CompactionRow, ...]:
    return tuple(each.row for each in _find(store, session))


def _find(store: Store, session: Session) -> list[_Compaction]:
    """Finds our compactions and the agent's. An imported one lasts until the next reply, which tells its size."""
    lineage, found = Lineage(changes_until(store, session, 0)), list[_Compaction]()
    told, reported, awaits_reply, parse = MessageInfo(), 0, False, parser(session.dialect)
    for change in changes_until(store, session, 0):
        start, end = Rewound(change.revision - 1), Rewound(change.revision)
        for moment, event in moments(change):
            if not lineage.holds(moment):
                continue
            number = len(found) + 1
            match event:
                case Compacted():
                    found.append(_Compaction(_our_row(number, change, event), start, end))
                    awaits_reply = False
                case Reduced(strategy=events.RESTART) if moment.item and told.restart:
                    row = _agents_row(number, change, event)
                    trigger: Trigger = "manual" if told.restart.manual else "automatic"
                    before = told.restart.tokens or reported or row.before
                    row = replace(row, time=told.time or row.time, trigger=trigger, before=before)
                    found.append(_Compaction(row, Rewound(change.revision, moment.item), end))
                    reported, awaits_reply = 0, True
                case Reduced(strategy=events.RESTART):
                    added = sum(each.tokens for each in change.events if isinstance(each, Appended))
                    row = replace(_agents_row(number, change, event), after=event.after + added)
                    found.append(_Compaction(row, start, end))
                case Appended():
                    told = event.info or MessageInfo()
                    if told.usage and not reported and found and found[-1].before.before_item:
                        found[-1].row = replace(found[-1].row, after=told.usage.input)
                    reported = told.usage.input if told.usage else reported
                    if awaits_reply:
                        awaits_reply = not (told.restart or parse(event.message)[0].kind in REPLY_KINDS)
                        found[-1].after = end if awaits_reply else Rewound(change.revision, event.id)
    return found


def _our_row(number: int, change: Change, event: Compacted) -> CompactionRow:
    done = event.record
    summarizer = done.summary.summarizer if done.summary else "none"
    step = done.trigger, done.reason, summarizer, done.before, done.after, done.source_ids
    return CompactionRow(number, change.revision, change.time, *step, segment=done.segment)


def _agents_row(number: int, change: Change, event: Reduced) -> CompactionRow:
    step = event.reason, "agent", event.before, event.after, event.source_ids
    return CompactionRow(number, change.revision, change.time, "automatic", *step, by_agent=True)


@refusing("explain the compaction")
def explain(store: Store, draft: Draft, number: int | None) -> HandoverResult:
    """Compares the items that a compaction covered, and the user's words in the request before, with that after."""
    session = draft.session
    found = _find(store, session)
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
    memories = _fates([*earlier, *_known_from(draft, covered)], _text_of(after.messages), _text_of(summaries))
    return HandoverResult(row, *_newest(memories))


def _known_from(draft: Draft, entries: list[Entry]) -> Iterator[_Known]:
    for entry in entries:
        for block in standing.blocks_of(entry):
            is_scenery = injected.reason_for(block.subject) == injected.REMINDER  # The date, the shell and the like.
            if standing.rank_of(draft.history, block) > standing.Rank.NOTE and block.text and not is_scenery:
                yield _Known("instruction", entry.id, re.sub(r"</?[\w -]+>", "", block.text), block.text)
        if len(words := injected.user_words(entry)) >= _SHORTEST_WORDS:
            yield _Known("instruction", entry.id, words, words)
        said = sentences(entry.text_of("assistant"))
        # The agent's answer to the user opens with its conclusion.
        for sentence in [*filter(_DECIDES.search, said)][:2] or ([] if entry.calls else said[:1]):
            if len(sentence) >= 2 * _SHORTEST_WORDS:
                yield _Known("decision", entry.id, sentence, sentence)
    for each in rounds.exchanges(entries, draft.spans):
        kind = tools.kind_of(each.call, draft.options.tool_kinds)
        if not (each.answerer and each.result):
            continue
        if words := outcomes.user_words(each.call, kind, each.result):
            yield _Known("instruction", each.answerer.id, words, words)
        elif kind in ("read", "edit") and outcomes.failure_of(each.result) is None:
            text = each.result.text if kind == "read" else "\n".join(one.new for one in tools.changes_by(each.call))
            yield from (_Known("file", each.answerer.id, path, text) for path in tools.paths_of(each.call))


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


def _newest(memories: list[Memory]) -> tuple[tuple[Memory, ...], dict[str, int]]:
    """Chooses the newest few of each kind and fate, and counts the others by fate."""
    seen, omitted, chosen = Counter[tuple[str, str]](), Counter[str](), []
    for each in sorted(memories, key=lambda each: -each.item_id):
        seen[each.kind, each.fate] += 1
        if seen[each.kind, each.fate] > _LISTED:
            omitted[each.fate] += 1
        else:
            chosen.append(each)
    return tuple(sorted(chosen, key=lambda each: (_KINDS.index(each.kind), each.item_id))), dict(omitted)


def _text_of(entries: Iterable[Entry]) -> str:
    items = [item for entry in entries for item in entry.items]
    return "\n".join([*(item.text for item in items), *(tools.argument_text(c) for item in items for c in item.calls)])


def _flat(text: str) -> str:
    return " ".join(text.split())
