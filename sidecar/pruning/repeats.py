"""Drops what the request holds twice, and annotates a result that refers to a read which has left.

Some agents answer a second read with "unchanged", trusting that the model still sees the first.
"""

import re
from itertools import chain, islice, takewhile

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import injected, rounds, standing, tools
from sidecar.history.items import Entry, Item
from sidecar.history.state import Ledger
from sidecar.history.tools import pointer
from sidecar.pruning.stable import clear_results

_WORTH_A_STUB = 400  # Characters.
_INSTRUCTIONS_COMPARED = 32  # A copy of an older one leaves at the next compaction.

_SAME = re.compile(
    r"\bun(?:changed|modified)\b|\bno\W+(?:\w+ )?(?:change|modification|difference)s?\b|\b(?:same|identical)\b"
    r"|(?:\bnot|\bnothing|n['’]t)\W+(?:\w+ ){0,2}(?:changed?|modified|edited|updated)\b"
    r"|\bstill (?:current|valid|up.to.date)\b|\balready (?:\w+ ){0,2}(?:read|viewed|shown|seen|context)\b",
    re.IGNORECASE,
)
_LOOKS_BACK = re.compile(r"\b(?:since|earlier|previous(?:ly)?|prior|last|before|above|already)\b", re.IGNORECASE)
# How a line of a file or of a search starts: with its number, a comment sign, or a path and a line number.
_QUOTED_LINE = re.compile(r"\s*(?:\d+\s*[\t→:|]|#|//|/?\*|--|\S+[:-]\d+[:-])")
_TAG = re.compile(r"</?[\w-]+>")
_CODE = re.compile(r"[={}]|;$")
_LONGEST, _SAID_WITHIN, _LONGEST_NOTICE = 1200, 400, 200  # Characters.
_NOTE = "[That earlier text is no longer whole in your context."


def drop_if_repeated_instructions(draft: Draft, arrived: Entry) -> None:
    if injected.is_instructions(arrived):
        newest_first = chain(reversed(draft.history.entries), reversed(draft.history.preamble))
        earlier = islice(filter(injected.is_instructions, newest_first), _INSTRUCTIONS_COMPARED)
        subjects = _subjects(arrived)
        newest = next((e for e in earlier if e.id != arrived.id and not subjects.isdisjoint(_subjects(e))), None)
        if newest and newest.items == arrived.items:
            with draft.reducing("drop", "the project instructions are already in the request", unsent=True):
                draft.remove([arrived])


def _subjects(entry: Entry) -> set[str]:
    return {block.subject for block in standing.blocks_of(entry)}


def drop_stale(draft: Draft) -> None:
    """Drops answered reminders and results that came again. Only for when the prefix breaks anyway."""
    entries = draft.history.entries
    pinned = draft.history.pinned
    last_reply = max((index for index, entry in enumerate(entries) if entry.is_reply), default=0)
    staying = pinned | {entry_id for entry_id, _, _ in standing.in_force(draft.history)}
    with draft.reducing("drop", "stale reminders"):
        draft.remove(
            entry
            for entry in entries[:last_reply]
            if entry.synthetic == injected.REMINDER and entry.kind in ("user", "system") and entry.id not in staying
        )
    seen = set()
    with draft.reducing("drop", "a later result is the same"):
        for exchange in reversed(rounds.exchanges(draft.history.entries, draft.spans)):
            entry, result = exchange.answerer, exchange.result
            if (
                entry
                and result
                and len(entry.items) == 1
                and not (result.media or result.verbatim)
                and len(result.text) > _WORTH_A_STUB
            ):
                repeated = exchange.call.name, exchange.call.arguments, result.text
                if repeated in seen and entry.id not in pinned:
                    clear_results(draft, entry, {exchange.part: exchange.call.name})
                seen.add(repeated)


def says_unchanged(result: Item) -> bool:
    """Whether a result stands in for an earlier one.

    It is short, and opens with prose that says that something is the same. That either looks back, or is all it says.
    """
    if len(result.text) > _LONGEST:
        return False
    text = _TAG.sub("", result.text).strip()
    is_notice = "\n" not in text and len(text) <= _LONGEST_NOTICE
    prose = takewhile(lambda line: not _QUOTED_LINE.match(line), text[:_SAID_WITHIN].splitlines())
    return any(
        _SAME.search(line) and (_LOOKS_BACK.search(line) or (is_notice and not _CODE.search(line))) for line in prose
    )


def point_to_lost_reads(draft: Draft, ledger: Ledger) -> None:
    """Tells the model how to get the text behind each such answer, where we have taken the earlier read away."""
    lost = {use.path: use.read_id for use in ledger.files}
    whole: set[str] = set()
    for each in rounds.exchanges(draft.history.entries, draft.spans):
        if not (each.answerer and each.result) or tools.kind_of(each.call, draft.options.tool_kinds) in ("edit", "run"):
            continue
        path = next(iter(tools.paths_of(each.call)), each.call.arguments)
        if not says_unchanged(each.result):
            (whole.add if each.answerer.is_intact else whole.discard)(path)
            lost[path] = each.answerer.id
        elif _NOTE not in each.result.text and path not in whole and (path in lost or draft.history.summaries):
            _add_note(draft, each.answerer.id, each.part, lost.get(path, 0))


def _add_note(draft: Draft, entry_id: int, part: int, read_id: int) -> None:
    where = f" {pointer(read_id, draft.log_to_quote)} has it. Or read" if read_id > 0 else " Read"
    note = f"{_NOTE}{where} the file again with an offset and a limit, or with a shell command.]"
    if entry := draft.entry(entry_id):
        with draft.reducing("point", "the read that it refers to has left", unsent=draft.is_unsent(entry)):
            draft.edit(entry, {part: Edit(text=f"{entry.items[part].text}\n{note}")}, "trimmed")
