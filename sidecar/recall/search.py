"""Finds the messages that hold every word of a query as a substring.

The index proposes passages, and their text decides.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.recall.passages import TERM_CHARS, Index, Passage
from sidecar.recall.words import folded, plain, unfolded
from sidecar_protocol.common import IdRanges
from sidecar_protocol.reading import Hit

DEFAULT_HITS = 20
MAX_HITS = 1000
MAX_QUERY_CHARS = 4096
# Ranking every match of a common word would take time that grows with the session, so only the newest are ranked.
_RANKED = 150
# The hunt for a whole word within one message gives up after this many.
_PASSAGES_TRIED = 10
_OCCURRENCES_TRIED = 20
EXCERPT_MARGIN = 100


class Query(NamedTuple):
    """A query as it was written, and case-folded. `words` has the longest first."""

    text: str
    phrase: str
    words: list[str]


class Match(NamedTuple):
    """A hit that sorts best last. `closeness` is 2 for the phrase, 1 for all words in a passage, 0 in a message."""

    is_own_text: bool
    closeness: int
    is_whole_word: bool
    is_from_user: bool
    item_id: int
    place: tuple[int, int]
    passage: Passage


def parse_query(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARS:
        raise Refusal("limitExceeded", f"A query may have {MAX_QUERY_CHARS:,} characters.", field="query")
    text = plain(text.encode(errors="replace").decode())
    phrase = folded(text)
    pieces = (word[at : at + TERM_CHARS] for word in phrase.split() for at in range(0, len(word), TERM_CHARS))
    return Query(text, phrase, sorted(dict.fromkeys(pieces), key=len, reverse=True))


class Search:
    """One run of a query, over the items in `scope`. Without quotes, a hit has the kind of its part of the message."""

    def __init__(
        self, index: Index, query: Query, scope: IdRanges, *, with_echoes: bool, with_quotes: bool = False
    ) -> None:
        self._index = index
        self._query = query
        self._scope = scope
        self._with_echoes, self._with_quotes = with_echoes, with_quotes
        self._best: dict[int, Match] = {}
        self._tried: Counter[int] = Counter()
        self._found = 0

    def hits(self, limit: int) -> list[Hit]:
        return [hit_at(each.passage, *each.place) for each in self.matches(limit)[:limit]]

    def matches(self, limit: int) -> list[Match]:
        """Returns a match for each message, best first. Past the phrase, it goes on only while under `limit`."""
        _, phrase, words = self._query
        self._gather(self._matches([phrase], self._index.candidates([phrase[:TERM_CHARS]])), limit)
        if words != [phrase] and self._found < limit:
            self._gather(self._matches(words, self._index.candidates(words)), limit)
        if len(words) > 1 and self._found < limit:
            self._gather(self._spread_matches(), limit)
        return sorted(self._best.values(), reverse=True)

    def _gather(self, matches: Iterable[Match], limit: int) -> None:
        for match in matches:
            earlier = self._best.get(match.item_id)
            self._best[match.item_id] = max(match, earlier or match)
            self._tried[match.item_id] += 1
            self._found += match.is_own_text and not (earlier and earlier.is_own_text)
            if self._found >= max(limit, _RANKED):
                return

    def _matches(self, terms: list[str], keys: Iterable[int], closeness: int | None = None) -> Iterator[Match]:
        if closeness is None:
            closeness = 2 if terms == [self._query.phrase] else 1
        for key in keys:
            item_id = self._index.item_of(key)
            if not ranges.holds(self._scope, item_id) or self._is_settled(item_id, closeness):
                continue
            passage = self._index.passage(key)
            if passage.is_quote and not self._with_quotes:
                continue
            text = folded(passage.text)
            if (self._with_echoes or not passage.echo) and all(term in text for term in terms):
                places = [_place(text, term) for term in terms]
                start, is_whole_word = places[0][0], all(is_whole for _, is_whole in places)
                place = start, start + min(len(terms[0]), 2 * TERM_CHARS)
                yield Match(not passage.echo, closeness, is_whole_word, passage.kind == "user", item_id, place, passage)

    def _is_settled(self, item_id: int, closeness: int) -> bool:
        """Whether further passages of this item are not worth reading."""
        best = self._best.get(item_id)
        return best is not None and best[:3] >= (True, closeness, self._tried[item_id] < _PASSAGES_TRIED)

    def _spread_matches(self) -> Iterator[Match]:
        """Messages that hold the words in different passages."""
        places: dict[int, dict[str, list[int]]] = {}
        # Short words that can be listed are rare, so they go first and may end this at once.
        listed = sorted(filter(self._index.can_list, self._query.words), key=lambda word: len(word) >= 3)
        for count, word in enumerate(listed or self._query.words[:1]):
            found: dict[int, dict[str, list[int]]] = {}
            for key in self._index.candidates([word], of_split_items=True):
                item_id = self._index.item_of(key)
                if item_id not in self._best and (count == 0 or item_id in places):
                    found.setdefault(item_id, places.get(item_id, {})).setdefault(word, []).append(key)
            places = found
            if not places:
                return
        for item_id, keys in places.items():
            matches = []
            for word in self._query.words:
                match = next(self._matches([word], keys.get(word) or self._index.keys_of(item_id), 0), None)
                if match is None:
                    break
                matches.append(match)
            else:
                yield matches[0]


def _place(text: str, term: str) -> tuple[int, bool]:
    """Where the term is, preferably as a whole word: INC-42 is a better match for itself than INC-421."""
    first = start = text.find(term)
    for _ in range(_OCCURRENCES_TRIED):
        end = start + len(term)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            return start, True
        start = text.find(term, start + 1)
        if start < 0:
            break
    return first, False


def hit_at(passage: Passage, start: int, end: int, margin: int = EXCERPT_MARGIN) -> Hit:
    """Makes a hit whose excerpt is one line around a place in the folded text."""
    text = passage.text
    start, end = unfolded(text, start), unfolded(text, end)
    line = excerpt(text, max(0, start - margin), end + margin).replace("\n", " ")
    return Hit(passage.item_id, line, passage.kind, passage.turn, text[start:end].partition("\n")[0])


def excerpt(text: str, start: int, end: int) -> str:
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
