"""Keeps a summary's provenance from growing with the summaries that it merges."""

from collections.abc import Iterable

from sidecar_protocol.compactions import Fact

MOST_FACTS = 24
MOST_ITEMS = 5


def bounded(*groups: Iterable[Fact]) -> tuple[Fact, ...]:
    """Without repeats. Over the limit, the oldest and the newest stay: the task's terms, and where it stands."""
    items: dict[str, tuple[int, ...]] = {}
    for fact in (fact for group in groups for fact in group):
        items[fact.text] = tuple(sorted({*items.get(fact.text, ()), *fact.item_ids})[:MOST_ITEMS])
    facts = [Fact(text, item_ids) for text, item_ids in items.items()]
    if len(facts) > MOST_FACTS:
        del facts[MOST_FACTS // 2 : -MOST_FACTS // 2]
    return tuple(facts)
