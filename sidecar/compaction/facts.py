"""Keeps a summary's provenance from growing with the summaries that it merges."""

from collections.abc import Iterable

from sidecar_protocol.compactions import Fact

MOST_FACTS = 24
MOST_ITEMS = 5


def bounded(facts: Iterable[Fact]) -> tuple[Fact, ...]:
    """Without repeats. Over the limit, the oldest and the newest stay: the task's terms, and where it stands."""
    kept = list(dict.fromkeys(facts))
    if len(kept) > MOST_FACTS:
        del kept[MOST_FACTS // 2 : -MOST_FACTS // 2]
    return tuple(kept)


def merged(*groups: Iterable[Fact]) -> tuple[Fact, ...]:
    """Bounded, with one fact for each text."""
    items: dict[str, tuple[int, ...]] = {}
    for fact in (fact for group in groups for fact in group):
        items[fact.text] = tuple(sorted({*items.get(fact.text, ()), *fact.item_ids})[:MOST_ITEMS])
    return bounded(Fact(text, item_ids) for text, item_ids in items.items())
