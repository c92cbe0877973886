"""Ranks messages for a query that they need not hold in full, and quotes enough of each to answer it."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sidecar.history import ranges
from sidecar.recall.markdown import inline
from sidecar.recall.passages import PASSAGE_CHARS, Index, Passage
from sidecar.recall.search import Query, Search, excerpt, hit_at, parse_query
from sidecar.recall.words import folded, terms_of, unfolded
from sidecar_protocol.common import IdRanges
from sidecar_protocol.reading import Hit

# The best items, and the best chunks of each, are read to see whether they hold the phrase.
_ITEMS_READ, _CHUNKS_READ = 100, 5
_CLUSTER_CHARS = 150
_LEAST_QUOTE = 80
_SEQUELS_TRIED = 3


class Found(NamedTuple):
    """A hit that sorts best last. `start` and `stop` are the best stretch of the passage, in its folded text."""

    is_own_text: bool
    has_phrase: bool
    score: float
    start: int
    stop: int
    passage: Passage


def unquoted(query: Query) -> Query:
    """Takes off the quotes that models put around a phrase out of habit."""
    inner = parse_query(query.text.strip('"`'))
    return inner if inner.words else query


class RankedSearch:
    """One run of a query over the items in `scope`: those that hold it exactly, then the others, each by BM25."""

    def __init__(self, index: Index, query: Query, scope: IdRanges, *, with_echoes: bool) -> None:
        self._index = index
        self._query = unquoted(query)
        self._scope = scope
        self._with_echoes = with_echoes
        self._terms = terms_of(query.text)

    def hits(self, limit: int) -> list[Hit]:
        return [hit_at(each.passage, *self.focus(each)) for each in self.best(limit)[:limit]]

    def quotes(self, limit: int, width: int) -> list[str]:
        """Renders the best hits for the agent, each in `width` characters. What was already shown is passed over."""
        quotes: list[str] = []
        shown: set[object] = set()
        for found in self.best(limit):
            passage, place = found.passage, unfolded(found.passage.text, self.focus(found)[0])
            sequel = self._sequel(passage, place)
            # The same command with another result is no repeat.
            content = folded(passage.text)[found.start : found.stop], passage.call, sequel.text if sequel else ""
            if passage.item_id in shown or content in shown:
                continue
            shown |= {passage.item_id, content}
            # A call's result and the user's reaction get room of their own. Any other sequel gets what is left.
            is_awaited = place >= passage.calls_at or (sequel is not None and sequel.kind == "user")
            reserved = min(len(sequel.text) + _LEAST_QUOTE, width // 2) if sequel and is_awaited else 0
            has_call = ranges.holds(self._scope, passage.call_item)
            quote = _quote(passage, place, width - reserved, passage.call if has_call else "")
            if sequel and width - len(quote) >= _LEAST_QUOTE:
                quote += "\n" + _quote_sequel(sequel, width - len(quote) - 1)
                if quote.endswith(sequel.text):
                    shown.add(sequel.item_id)
            quotes.append(quote)
            if len(quotes) == limit:
                break
        return quotes

    def best(self, limit: int) -> list[Found]:
        """Returns the best stretch of each message that is worth reading, best first."""
        best: dict[int, Found] = {}
        for found in self._candidates(limit):
            item_id = found.passage.item_id
            best[item_id] = max(best.get(item_id, found), found, key=lambda each: each[:3])
        return sorted(best.values(), key=lambda each: each[:3], reverse=True)

    def _candidates(self, limit: int) -> Iterator[Found]:
        if not self._query.words:
            return
        index, phrase, read = self._index, self._query.phrase, Counter[int]()
        for score, key, start, stop in index.ranked(self._terms):
            item_id = index.item_of(key)
            if ranges.holds(self._scope, item_id) and read[item_id] < _CHUNKS_READ:
                read[item_id] += 1
                passage = index.passage(key)
                start, stop = (len(passage.text[:at].casefold()) for at in (start, stop))
                yield Found(True, phrase in folded(passage.text)[start:stop], score, start, stop, passage)
                if len(read) >= max(limit, _ITEMS_READ):
                    break
        # Parts of words are found only as substrings. All but the phrase itself just fill the places that are left.
        substrings = Search(index, self._query, self._scope, with_echoes=self._with_echoes, with_quotes=True)
        for match in substrings.matches(limit if len(read) < limit else 0):
            start, stop = max(0, match.place[0] - _CLUSTER_CHARS), match.place[0] + len(phrase) + _CLUSTER_CHARS
            yield Found(match.is_own_text, match.closeness == 2, 0, start, stop, match.passage)

    def focus(self, found: Found) -> tuple[int, int]:
        """Finds the phrase in a hit, or else the word that starts its richest cluster of the query's words."""
        text, phrase = folded(found.passage.text), self._query.phrase
        if (at := text.find(phrase, found.start, found.stop)) >= 0:
            return at, at + min(len(phrase), _CLUSTER_CHARS)
        # Only SQLite has the stemmer, so a word is known here by its start.
        stems = (r"[\W_]*".join(term[: max(4, len(term) - 3)].split()) for term in self._terms)
        pattern = re.compile("|".join([*stems, re.escape(self._query.words[0])]))
        words = list(pattern.finditer(text, found.start, found.stop))

        def variety(first: re.Match[str]) -> int:
            return len({word[0] for word in words if 0 <= word.start() - first.start() < _CLUSTER_CHARS})

        return max(words, key=variety).span() if words else (found.start, found.start)

    def _sequel(self, passage: Passage, place: int) -> Passage | None:
        """Finds what answered a hit: the result of the call at `place`, or else the next message."""
        index = self._index
        if passage.kind in ("tool_result", "system"):
            return None
        results = index.results_of(passage.item_id) if place >= passage.calls_at else []
        results.sort(key=lambda result: -passage.text.rfind(result[1], 0, place + len(result[1])))
        later = islice(ranges.ids(ranges.clipped(self._scope, passage.item_id + 1, sys.maxsize)), _SEQUELS_TRIED)
        keys = [key for key, _ in results[:1]] or [key for item in later for key in islice(index.keys_of(item), 2)]
        for each in map(index.passage, keys):
            if not each.echo and each.kind != "reasoning" and ranges.holds(self._scope, each.item_id):
                return each
        return None


def _quote_sequel(passage: Passage, width: int) -> str:
    """Shows both ends of a result that does not fit, since a command gives its verdict last."""
    opening = _quote(passage, 0, width)
    if passage.kind != "tool_result" or len(passage.text) > PASSAGE_CHARS * 0.9 or not opening.endswith("…"):
        return opening
    end = _defused(passage.text)[-(width // 4) :]
    return _quote(passage, 0, width - len(end) - 1) + " " + end


def _quote(passage: Passage, place: int, width: int, call: str = "") -> str:
    """Renders a passage around a place, with more after it than before, since answers follow their subject."""
    answers = f" of {inline(call, width // 8)}" if call else ""
    label = f"- item {passage.item_id} ({passage.kind}, turn {passage.turn}){answers}: "
    text = _defused(passage.text)
    room = max(0, width - len(label) - len("……"))
    start = max(0, min(place - room // 3, len(text) - room))
    if start:
        start = text.find("\n", start, min(place, start + room // 8)) + 1 or start
    return label + excerpt(text, start, start + room)


def _defused(text: str) -> str:
    """Joins each line that starts like a hit, or a tool's output could pass for one in the user's words."""
    return text.replace("\n- item ", " - item ")
