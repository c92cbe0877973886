"""Keeps what is still in force out of the messages that leave, and lets go of what no longer is."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from operator import itemgetter

from sidecar.compaction.cut import Cut
from sidecar.dialects.interface import Edit, Json
from sidecar.draft import Draft
from sidecar.history import standing
from sidecar.history.events import Carried
from sidecar.history.items import Entry
from sidecar.history.standing import Block, Rank
from sidecar.tokens.counter import MESSAGE_FRAMING

# Of the budget: for all that came after the opening, and for the passing notes among that.
_LATER_PERCENT, _NOTES_PERCENT = 20, 4


def carry(draft: Draft, blocks: Sequence[Block], covered: Sequence[Entry]) -> None:
    """Copies `blocks` into the preamble, which ends with those of `covered` that stay whole. All keep their order."""
    whole = {entry.id for entry in covered} & {entry.id for entry in draft.history.preamble}
    at, loose = len(draft.history.preamble) - len(whole), _loose(covered)
    by_entry: dict[int, list[Block]] = {}
    for block in blocks:
        by_entry.setdefault(block.entry.id, []).append(block)
    for index, entry in enumerate(covered):
        at += entry.id in whole
        for block in by_entry.get(entry.id, ()):
            copies = list(_copies(draft, block, covered[: index + 1], loose))
            sources = tuple(source for source, _ in copies)
            for _, message in copies:
                own = draft.own(draft.dialect.without_markers(message))
                draft.emit(Carried(own.id, own.message, own.tokens, sources, max(entry.turn, 1), at))
                at += 1


def blocks_to_carry(draft: Draft, leaving: Sequence[Entry], held: Sequence[Entry] = ()) -> list[Block]:
    """Those in force among the blocks of `leaving`, and among the instructions in `held`."""
    current = standing.in_force(draft.history)
    found = {standing.place(block): block for block in chain(*map(standing.blocks_of, leaving), *map(_injected, held))}
    return [block for place, block in found.items() if place in current]


def outdated(draft: Draft, cut: Cut) -> list[Entry]:
    """The held messages whose instructions must move out too: left in place, they would seem to overrule later ones."""
    current, pinned = standing.in_force(draft.history), draft.history.pinned
    found, has_later = [], False
    for entry in reversed(cut.covered):
        lasts = [standing.place(block) in current for block in _injected(entry)]
        if entry.id not in cut.held:
            has_later |= any(lasts) or entry.id in cut.hoisted
        elif lasts and entry.id not in pinned and (has_later or not all(lasts)):
            found.append(entry)
            has_later |= any(lasts)
    return found


def take_out_blocks(draft: Draft, entries: Sequence[Entry]) -> None:
    with draft.reducing("compaction", "its instructions now stand with the others"):
        for entry in filter(None, (draft.entry(each.id) for each in entries)):
            draft.edit(entry, _without(entry, _injected(entry)), "cleaned")


def _injected(entry: Entry) -> list[Block]:
    return [block for block in standing.blocks_of(entry) if entry.kind != "system" and not block.is_verbatim]


def detach_survivors(draft: Draft, covered: Sequence[Entry]) -> None:
    """Frees the parts of a reply that stay from the reasoning that has left."""
    loose = _loose(covered)
    staying = {entry.id: entry for entry in (*draft.history.preamble, *draft.history.entries[: len(covered)])}
    with draft.reducing("compaction", "the reasoning that led to it is summarized"):
        for entry_id in sorted(loose.keys() & staying.keys()):
            if loose[entry_id] not in staying:
                message = staying[entry_id].decoded()
                if (detached := draft.dialect.detached(message)) is not message:
                    draft.replace(entry_id, detached, "cleaned")


def drop_superseded(draft: Draft) -> None:
    """Takes out of the preamble the blocks that have a newer version, and the least of the rest if they pile up."""
    history, current = draft.history, standing.in_force(draft.history)
    blocks = [standing.blocks_of(entry) for entry in history.preamble]
    kept = [block for each in blocks for block in each if standing.place(block) in current]
    current.difference_update(map(standing.place, _crowded_out(draft, kept)))
    entries = list(history.preamble)
    with draft.reducing("drop", "newer instructions have taken their place"):
        for index, (entry, each) in enumerate(zip(entries, blocks, strict=True)):
            gone = [block for block in each if standing.place(block) not in current]
            if gone and len(gone) == len(each):
                draft.remove(entries[index - (entry.items[0].call_id is not None) : index + 1])
            elif gone:
                draft.edit(entry, _without(entry, gone), "cleaned")


def _crowded_out(draft: Draft, blocks: Sequence[Block]) -> Iterator[Block]:
    """Yields the blocks to shed, old notes first. The opening, the first system message and the newest stay."""
    later = [block for block in blocks if block.entry.turn > 0]
    first = next((block for block in later if block.entry.kind == "system"), None)
    ranked = [
        (rank, block, draft.rules.count(block.text) + MESSAGE_FRAMING)
        for block in later
        if not (block is first or block.is_verbatim)
        and ((rank := standing.rank_of(draft.history, block)) < Rank.OPENING or block.entry.kind == "system")
    ]
    excess = sum(tokens for _, _, tokens in ranked) - draft.share(_LATER_PERCENT)
    of_notes = sum(tokens for rank, _, tokens in ranked if rank == Rank.NOTE) - draft.share(_NOTES_PERCENT)
    for rank, block, tokens in sorted(ranked[:-1], key=itemgetter(0)):
        if excess > 0 or (rank == Rank.NOTE and of_notes > 0):
            excess, of_notes = excess - tokens, of_notes - tokens
            yield block


def _without(entry: Entry, gone: Sequence[Block]) -> dict[int, Edit]:
    texts = {part: item.text for part, item in enumerate(entry.items)}
    for block in gone:
        texts[block.part or 0] = texts[block.part or 0].replace(block.text, "").strip()
    parts = {block.part or 0 for block in gone}
    return {part: Edit(text=texts[part]) if texts[part] else Edit(remove=True) for part in parts}


def _copies(draft: Draft, block: Block, earlier: Sequence[Entry], loose: Collection[int]) -> Iterator[tuple[int, Json]]:
    """Each message with the item that it is from. A result that loaded tools comes with its call."""
    if not block.is_verbatim:
        yield block.entry.id, draft.dialect.user_message(block.text)
        return
    parts = [(block.entry, block.part or 0)]
    if (call_id := block.entry.items[block.part or 0].call_id) is not None:
        calls = (
            (entry, part)
            for entry in reversed(earlier)
            for part, item in enumerate(entry.items)
            if any(call.id == call_id for call in item.calls)
        )
        if (call := next(calls, None)) is None:
            return
        parts.insert(0, call)
    for entry, part in parts:
        message = entry.decoded()
        others = (index for index in range(len(draft.dialect.parse(message))) if index != part)
        alone = draft.dialect.edit(message, dict.fromkeys(others, Edit(remove=True))) or message
        yield entry.id, (entry.id in loose and draft.dialect.detached(alone)) or alone


def _loose(entries: Sequence[Entry]) -> dict[int, int]:
    """The reasoning message that led to each later message of its reply, by id."""
    led_by, reasoning = {}, 0
    for entry in entries:
        if entry.is_only_reasoning or not entry.is_reply:
            reasoning = entry.id if entry.is_reply else 0
        elif reasoning:
            led_by[entry.id] = reasoning
    return led_by
