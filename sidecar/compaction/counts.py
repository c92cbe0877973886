"""Telling a count that a model made itself ("read 30 files") from one that it copied ("15 retries")."""

import re
from collections.abc import Iterable
from typing import NamedTuple

COUNT = re.compile(
    r"(?<![\w.,#=$-])(?P<number>\d{1,6}) (?:(?:earlier|more|other|source|tool|user|shell) )?(?P<noun>[a-z]{2,20}s)\b"
)
# What a reader of the conversation can count for itself.
_UNITS = frozenset(
    {"answers", "calls", "commands", "edits", "exchanges", "files", "items", "messages", "modules", "questions"}
    | {"reads", "replies", "results", "rounds", "steps", "times", "turns"}
)


class Counts(NamedTuple):
    """Matches of `COUNT`. An `own` one needs no source, and a `copied` one does, however small it is."""

    own: frozenset[str] = frozenset()
    copied: frozenset[str] = frozenset()


def counts_in(text: str, sources: Iterable[str], items: int) -> Counts:
    """Where a source counts the same things, the number is taken to be that source's."""
    found = list(COUNT.finditer(text))
    if not found:
        return Counts()
    same_things = re.compile(r"\d ({})\b".format("|".join({each["noun"] for each in found})))
    counted = {noun for source in sources for noun in same_things.findall(source)}
    return Counts(
        own=frozenset(each[0] for each in found if each["noun"] in _UNITS - counted and int(each["number"]) <= items),
        copied=frozenset(each[0] for each in found if each["noun"] in counted - _UNITS),
    )
