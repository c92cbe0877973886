"""What stays in force when the messages around it leave: instructions, settings and loaded tools, block by block.

A block is known by its place and its shape. Whatever a host injects before the first reply sets the scene, and so
does each later version of it. Of the rest, only what reads like an instruction lasts.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from sidecar.history import injected
from sidecar.history.items import UNIQUE, Entry
from sidecar.history.state import History

_TAG = re.compile(
    r"system[-_]reminder|AGENTS\.md|project[-_].*"
    r"|.*(?:[-_]instructions|rules|guidelines|conventions|skills?|environment|memory|[-_]tools).*"
)
_MANY_SUBJECTS = ("system-reminder", "system_reminder", "skill", injected.RULE_FILE)
_WHOLLY_WRAPPED = re.compile(r"<([\w -]{1,40})>.*</\1>", re.DOTALL)
_DECLARES = re.compile(
    r"\b(?!README|CHANGELOG)[A-Z]{4,}(?:\.local)?\.md\b|(?m:^#{1,3} \w|^Contents of )"
    r"|(?i:(?<![a-z])(?:instructions|rules|conventions|skills?|available|environment|working directory|cwd|mode)"
    r"(?![a-z]))"
)
_DECLARES_WITHIN = 300  # Characters.
_HEADING = re.compile(r"^# .+", re.MULTILINE)
_NUMBER = re.compile(r"\b\d+\b")
_LISTED_NAME = re.compile(r"^(?:- )?([\w.:-]+?)(?:: |$)", re.MULTILINE)
_MOST_OPENING = _MOST_IN_ONE_TEXT = 64
_MOST_NOTES = 3

_RULE = re.compile(
    r"""
      \b(?:
        never | always | must(?:n['’]?t)? | do\ not | don['’]?t | should(?:n['’]?t|\ not) | may\ not | avoid
      | forbid\w* | prohibit\w* | make\ sure | not\ allowed | off.limits | hands\ off | under\ no | no\ changes
      | constraints? | remember | from\ now\ on | (?:important|note|rules?|requirements?)(?=:)
      | unchanged | untouched | read.only | leave(?:\ \S+){1,5}\ (?:alone|as\ is) | (?:stay|keep)\ (?:out|away)
      | without\ (?:touch|chang|modify)ing | only\ (?:use|edit|change|touch|modify) | use\ only
      | nunca | não | sempre | siempre | no\ (?:toques|cambies|modifiques|uses|edites|borres)
      | jamais | toujours | ne(?:\ \w+)?\ pas | niemals | nicht | non\ (?:toccare|modificare|usare)
      | нельзя | никогда | всегда | не\ \w+(?:й|йте|ть)
      )\b
    | 不要|不能|不可|不得|不准|禁止|必須|必须|務必|务必|請勿|请勿|[别別][动動改碰删刪用]|ないで|必ず|지\ 마
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Rank(IntEnum):
    """How much is lost with a block."""

    NOTE = 0
    RULE = 1
    """A note that is worded as a rule."""
    INSTRUCTION = 2
    OPENING = 3


class Block(NamedTuple):
    """A piece that may stay in force: `text` in the item `part` of `entry`, or all of it if `part` is None."""

    entry: Entry
    part: int | None
    text: str
    subject: str

    @property
    def is_verbatim(self) -> bool:
        return self.entry.items[self.part or 0].verbatim


def blocks_of(entry: Entry) -> list[Block]:
    if entry.kind == "system" and not entry.is_verbatim:
        return [] if entry.synthetic == injected.REMINDER else [_whole(entry, entry.text_of("system"))]
    if entry.kind == "system":
        subject = entry.items[0].subject
        return [] if subject is None else [Block(entry, None, entry.text_of("system"), subject)]
    blocks = list(_parts(entry)) if entry.id > 0 or entry.sources else []
    is_one_text = not blocks or (entry.id > 0 and not entry.is_verbatim and injected.separate_parts(entry.items)[0])
    if injected.is_instructions(entry) and is_one_text:
        return [_whole(entry, entry.text_of("user"))]
    return blocks


def opening_with(history: History, entry: Entry) -> tuple[int, ...]:
    """`history.opening` once it has the subjects of this entry too."""
    return tuple(dict.fromkeys([*history.opening, *map(_key, blocks_of(entry))]))[:_MOST_OPENING]


def rank_of(history: History, block: Block) -> Rank:
    if _key(block) in history.opening:
        return Rank.OPENING
    is_marked = block.entry.id > 0 and injected.is_instructions(block.entry)
    if is_marked or _DECLARES.search(block.text[:_DECLARES_WITHIN]):
        return Rank.INSTRUCTION
    return Rank.RULE if states_a_rule(block.text) else Rank.NOTE


def in_force(history: History) -> set[tuple[int, int | None, str]]:
    """The `place` of each block that no later version has replaced, and that is more than a passing reminder."""
    fixed = {entry.id for entry in history.preamble if entry.turn == 0 and (entry.kind != "user" or entry.is_verbatim)}
    blocks = [block for entry in (*history.preamble, *history.entries) for block in blocks_of(entry)]
    versions: dict[object, list[Block]] = {}
    for index, block in enumerate(blocks):
        earlier = versions.setdefault(index if block.subject == UNIQUE else block.subject, [])
        if not (
            earlier and earlier[-1].entry.id in fixed and block.entry.id not in fixed and _same(earlier[-1], block)
        ):
            earlier[:] = [*(old for old in earlier if old.entry.id in fixed or not _replaces(block, old)), block]
    current = {place(block) for each in versions.values() for block in each}
    notes = [block for block in blocks if place(block) in current and _is_note(history, block)]
    rules = [block for block in notes if rank_of(history, block) == Rank.RULE]
    return current.difference(map(place, notes)).union(map(place, rules[-_MOST_NOTES:]))


def place(block: Block) -> tuple[int, int | None, str]:
    return block.entry.id, block.part, block.text


def _is_note(history: History, block: Block) -> bool:
    return block.entry.kind != "system" and not block.is_verbatim and rank_of(history, block) <= Rank.RULE


def _parts(entry: Entry) -> Iterator[Block]:
    """Yields an entry's blocks. Tool output is never searched, since anyone can put a wrapper in a file."""
    for part, item in enumerate(entry.items):
        if item.subject is not None:
            yield Block(entry, part, item.text, item.subject)
        elif item.kind == "user" and item.text.startswith(injected.SKILL_OPENER):
            yield Block(entry, part, item.text, item.text.partition("\n")[0])
        elif item.kind == "user" and not item.verbatim and entry.form != "notice":
            for tag, start, end in islice(injected.wrappers(item.text, _is_wrapper), _MOST_IN_ONE_TEXT):
                if _holds_a_block(tag) and (entry.synthetic or _stands_alone(item.text, start)):
                    yield Block(entry, part, item.text[start:end], _subject(tag, item.text[start:end]))


def _holds_a_block(tag: str) -> bool:
    return bool(_TAG.fullmatch(tag)) or injected.reason_for(tag) == injected.INSTRUCTIONS


def _is_wrapper(tag: str) -> bool:
    """Whether a tag may hold a block, or is a known wrapper whose quotations are to be passed over."""
    return bool(_TAG.fullmatch(tag)) or injected.reason_for(tag) is not None


def _stands_alone(text: str, start: int) -> bool:
    """Whether a wrapper is no part of the user's own sentence or code."""
    is_fenced = text.count("```", 0, start) % 2 == 1 and text.count("```", start) % 2 == 1
    return not is_fenced and text[start - 1 : start] != "`"


def _whole(entry: Entry, text: str) -> Block:
    text = text.strip()
    if wrapped := _WHOLLY_WRAPPED.fullmatch(text):
        return Block(entry, None, text, _subject(wrapped[1], text))
    heading, _, body = text.partition("\n")
    return Block(entry, None, text, heading if heading.startswith("#") and body else text)


def _subject(tag: str, text: str) -> str:
    """What versions of a block share: their tag and, where one tag serves many ends, their first line."""
    if tag not in _MANY_SUBJECTS:
        return tag
    inside = text if tag == injected.RULE_FILE else text[text.find(">") + 1 : text.rfind("<")]
    heading, _, body = inside.strip().partition("\n")
    return f"{tag} {heading if body else _NUMBER.sub('0', heading)}"


def _replaces(new: Block, old: Block) -> bool:
    """Whether `new` supersedes `old`. A list of other tools, another file or fewer sections only add to it."""
    if new.is_verbatim or _same(old, new):
        return True
    if (new.entry.sources or (new.entry.id,)) == (old.entry.sources or (old.entry.id,)):
        return False
    before, after = _names(old), _names(new)
    if before:
        return not before.isdisjoint(after)
    return set(_HEADING.findall(old.text)) <= set(_HEADING.findall(new.text))


def _names(block: Block) -> set[str]:
    """The names in a list of what is available, or else the files whose text the block introduces."""
    if "available" in block.subject.lower():
        return set(_LISTED_NAME.findall(block.text))
    headings = (line[:-1] for line in block.text.splitlines() if line.endswith(":"))
    return {word for line in headings for word in line.split() if "/" in word or word.endswith(".md")}


def _same(old: Block, new: Block) -> bool:
    """Whether two blocks say the same. Settings without text are compared by their fields."""
    return old.entry.raw == new.entry.raw if old.is_verbatim and not old.text else old.text == new.text


def _key(block: Block) -> int:
    return crc32(block.subject.encode())


def states_a_rule(text: str) -> bool:
    """Whether a text is worded as a rule. It only ranks: a rule in other words is kept like any line."""
    return _RULE.search(text) is not None
