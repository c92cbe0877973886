"""What a summarizer is given and what it returns, with the bounds on a summary's facts."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from sidecar.dialects.interface import Request
from sidecar.history.items import Entry
from sidecar.history.state import Frame
from sidecar_protocol.common import DialectName, Model
from sidecar_protocol.compactions import Fact, Summary

MOST_FACTS = 24
MOST_ITEMS = 5


class OwnRequest(Struct, frozen=True):
    """The session's request up to the cut. Repeating it lets the provider's cache serve the summary call."""

    with_instruction: Callable[[str], Request]
    frame: Frame
    tokens: int


class SummaryInput(Struct, frozen=True):
    """One summary to write.

    It covers `entries` and `covered`, which is the pending summary in pass 2, and otherwise any that are to merge.
    `context` is the earlier summaries, which are not to be repeated. `entries` are as the model last saw them.
    `model` has the window that is really known, and `max_body_bytes` holds for any call to it.
    """

    kind: Literal["pass1", "pass2", "single"]
    session_id: str
    dialect: DialectName
    model: Model
    max_tokens: int
    max_body_bytes: int
    entries: tuple[Entry, ...] = ()
    covered: tuple[Summary, ...] = ()
    context: tuple[Summary, ...] = ()
    also_known: tuple[str, ...] = ()
    """Other text that the model may have seen, and so may quote: system text, the ledger, pruned originals."""
    task: Entry | None = None
    tail: tuple[Entry, ...] = ()
    """`task` and `tail` stay in the request. Pass 2 is shown them, since it does not repeat the request."""
    instructions: str | None = None
    own_request: OwnRequest | None = None


class SummaryResult(Struct, frozen=True):
    """A summary that has passed every check."""

    text: str
    summarizer: str
    prompt_version: str
    known_facts: tuple[Fact, ...] = ()
    open_questions: tuple[Fact, ...] = ()
    evidence_ids: tuple[Fact, ...] = ()


def bounded(facts: Iterable[Fact]) -> tuple[Fact, ...]:
    """Removes repeats and, over the limit, all but the oldest and newest: the task's terms, and its state."""
    kept = list(dict.fromkeys(facts))
    if len(kept) > MOST_FACTS:
        del kept[MOST_FACTS // 2 : -MOST_FACTS // 2]
    return tuple(kept)


def merged(*groups: Iterable[Fact]) -> tuple[Fact, ...]:
    """Joins groups of facts into one bounded list, with one fact for each text."""
    items: dict[str, tuple[int, ...]] = {}
    for fact in (fact for group in groups for fact in group):
        items[fact.text] = tuple(sorted({*items.get(fact.text, ()), *fact.item_ids})[:MOST_ITEMS])
    return bounded(Fact(text, item_ids) for text, item_ids in items.items())
