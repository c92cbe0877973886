"""Searches many sessions as if they were one, through the flat index in each one's folder.

No file holds the text of two sessions, so a redaction, a deletion or a copy has nothing else to keep in step.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from sidecar.history import ranges
from sidecar.recall import flat_file
from sidecar.recall.flat import Bm25, FlatIndex, Row
from sidecar.recall.flat_file import Block, Header, Unusable
from sidecar.recall.passages import Passage
from sidecar.recall.ranking import Found, RankedSearch, unquoted
from sidecar.recall.search import DEFAULT_HITS, EXCERPT_MARGIN, MAX_HITS, Match, Search, hit_at, parse_query
from sidecar.recall.words import folded, terms_of
from sidecar.storage import files, listing
from sidecar.storage.folder import SessionFolder, stored_folders
from sidecar.storage.reader import ends_with
from sidecar_protocol.common import IdRanges
from sidecar_protocol.reading import SessionHit, SessionSearchParams, SessionSearchResult
from sidecar_protocol.sessions import Unreadable

_AGENTS_MARGIN = 350


class _Lead(NamedTuple):
    """A block that may have hits. Of its chunks with the same weight and counts, the `shortest` scores best."""

    session_id: str
    number: int
    has_phrase: bool
    shortest: dict[tuple[float, tuple[int, ...]], int]


class _Ranked(NamedTuple):
    """`rank` is that of a search in one session, then the time."""

    rank: tuple[bool, bool, float, float]
    hit: SessionHit


class SessionSearch:
    """One search: `start` it, `add` or `skip` each session that this names, and take the `result`.

    A first pass counts the terms in every block, which gives each block's best score. A second reads the best blocks
    again, until no other can beat the hits so far. Both hold one block in memory at a time.
    """

    def __init__(self, home: Path, params: SessionSearchParams) -> None:
        self._home, self._params = home, params
        self._query, self._limit = parse_query(params.query), min(params.limit or DEFAULT_HITS, MAX_HITS)
        self._phrase = unquoted(self._query).phrase
        self._bm25 = Bm25(terms_of(self._query.text))
        self._is_wanted = listing.workspace_test(*filter(None, [params.workspace]), subfolders=params.subfolders)
        self._leads: list[_Lead] = []
        self._exact_hits: dict[str, tuple[float, list[SessionHit]]] = {}  # With the time of the last change.
        self._skipped: list[Unreadable] = []

    def start(self) -> list[str]:
        """Takes in each session whose index is up to date, and names the others."""
        named = self._params.session_ids
        with files.refusing("list the sessions"):
            folders = stored_folders(self._home) if named is None else [self._folder(n) for n in dict.fromkeys(named)]
            behind = [each for each in folders if not self._add(each, if_current=True) and (named or each.exists())]
        if self._params.workspace is not None:
            rows, _ = listing.rows_of(behind)
            elsewhere = {row.session_id for row in rows if not self._is_wanted(row.workspace)}
            behind = [folder for folder in behind if folder.session_id not in elsewhere]
        return [folder.session_id for folder in behind]

    def add(self, session_id: str) -> None:
        """Takes in a session whose index has just been updated. Its log may have grown since."""
        if not self._add(self._folder(session_id), if_current=False):
            self._skip_changed(session_id)

    def skip(self, session_id: str, problem: str) -> None:
        self._skipped.append(Unreadable(session_id, problem))

    def result(self) -> SessionSearchResult:
        exact = self._exact_hits
        order = self._params.session_ids or sorted(exact, key=lambda name: (exact[name][0], name), reverse=True)
        hits = [hit for name in dict.fromkeys(order) if name in exact for hit in exact[name][1]]
        return SessionSearchResult(hits if self._params.exact else self._best(), tuple(self._skipped))

    def _folder(self, session_id: str) -> SessionFolder:
        return SessionFolder(self._home, session_id)

    def _add(self, folder: SessionFolder, *, if_current: bool) -> bool:
        """Returns whether the session's index could be used."""
        try:
            header, blocks = flat_file.read(folder.flat_index)
            with closing(blocks):
                is_whole = not ranges.without(header.branch, header.indexed)
                if not is_whole or (if_current and not ends_with(folder.log, header.position)):
                    return False
                if not (self._query.words and self._is_wanted(header.workspace)):
                    return True
                if self._params.exact:
                    hits = self._exact(folder.session_id, header, blocks)
                    self._exact_hits[folder.session_id] = header.updated_at, hits
                else:
                    self._leads += list(self._leads_in(folder.session_id, header, blocks))
        except Unusable:
            return False
        return True

    def _scope(self, header: Header) -> IdRanges:
        return ranges.without(header.branch, header.dropped) if self._params.for_agent else header.branch

    def _rows(self, header: Header, block: Block) -> list[Row]:
        """The block's rows that pass the filters."""
        rows, params = block.rows(), self._params
        if (scope := self._scope(header)) != header.indexed:
            rows = [row for row in rows if ranges.holds(scope, row.passage.item_id)]
        if params.kinds is not None:
            rows = [row for row in rows if row.passage.kind in params.kinds]
        if params.since is not None:
            rows = [row for row in rows if row.time >= params.since]
        if params.until is not None:
            rows = [row for row in rows if row.time < params.until]
        return rows

    def _exact(self, session_id: str, header: Header, blocks: Iterator[Block]) -> list[SessionHit]:
        best: list[tuple[Match, float]] = []
        for block in blocks:
            rows = self._rows(header, block)
            if not self._holds_all(_folded(rows)):
                continue
            with_echoes, with_quotes = not self._params.for_agent, self._params.kinds is not None
            search = Search(
                FlatIndex(rows), self._query, header.branch, with_echoes=with_echoes, with_quotes=with_quotes
            )
            times = _times(rows)
            best += ((each, times[each.item_id]) for each in search.matches(self._limit))
            best = sorted(best, reverse=True)[: self._limit]
        return [self._hit(session_id, header, each.passage, each.place, time) for each, time in best]

    def _leads_in(self, session_id: str, header: Header, blocks: Iterator[Block]) -> Iterator[_Lead]:
        for number, block in enumerate(blocks):
            rows, shortest = self._rows(header, block), dict[tuple[float, tuple[int, ...]], int]()
            for _, chunk, length, counts in self._bm25.count(rows):
                shortest[chunk.weight, counts] = min(length, shortest.get((chunk.weight, counts), length))
            text = _folded(rows)
            if shortest or self._holds_all(text) or self._phrase in text:
                yield _Lead(session_id, number, self._phrase in text, shortest)

    def _holds_all(self, text: str) -> bool:
        return all(word in text for word in self._query.words)

    def _best(self) -> list[SessionHit]:
        best: dict[object, _Ranked] = {}
        for bound, lead in sorted(((self._bound(lead), lead) for lead in self._leads), key=itemgetter(0), reverse=True):
            if len(best) == self._limit and min(best.values(), key=itemgetter(0)).rank[:3] >= bound:
                break
            for identity, ranked in self._ranked(lead):
                best.setdefault(identity, ranked)
            best = dict(sorted(best.items(), key=lambda each: each[1].rank, reverse=True)[: self._limit])
        return [each.hit for each in best.values()]

    def _bound(self, lead: _Lead) -> tuple[bool, bool, float]:
        """The best rank that a hit in the block can have."""
        scores = (self._bm25.score(weight, length, counts) for (weight, counts), length in lead.shortest.items())
        return True, lead.has_phrase, max(scores, default=0)

    def _ranked(self, lead: _Lead) -> Iterator[tuple[object, _Ranked]]:
        """Yields a block's best hits, each with what it has in common with its copies."""
        session_id = lead.session_id
        try:
            header, blocks = flat_file.read(self._folder(session_id).flat_index, lead.number)
            with closing(blocks):
                rows = [row for block in islice(blocks, 1) for row in self._rows(header, block)]
        except Unusable:
            self._skip_changed(session_id)
            return
        index, times = FlatIndex(rows, self._bm25), _times(rows)
        search = RankedSearch(index, self._query, header.branch, with_echoes=not self._params.for_agent)
        seen: set[object] = set()
        for found in search.best(self._limit):
            time = times[found.passage.item_id]
            if (identity := _identity(found, time)) not in seen and len(seen) < self._limit:
                seen.add(identity)
                hit = self._hit(session_id, header, found.passage, search.focus(found), time)
                yield identity, _Ranked((found.is_own_text, found.has_phrase, found.score, time), hit)

    def _hit(
        self, session_id: str, header: Header, passage: Passage, place: tuple[int, int], time: float
    ) -> SessionHit:
        hit = hit_at(passage, *place, _AGENTS_MARGIN if self._params.for_agent else EXCERPT_MARGIN)
        return SessionHit(
            **asdict(hit), session_id=session_id, time=time, title=header.title, workspace=header.workspace
        )

    def _skip_changed(self, session_id: str) -> None:
        self.skip(session_id, f"Session {session_id!r} changed during the search. Search again.")


def _identity(found: Found, time: float) -> object:
    """What a message shares with its copy in a fork, and a stretch of a system prompt with each repeat of it."""
    passage = found.passage
    if passage.kind == "system":
        return folded(passage.text)[found.start : found.stop]
    return passage.item_id, time, passage.text


def _folded(rows: list[Row]) -> str:
    return "\0".join([folded(row.passage.text) for row in rows])  # One by one, since ASCII folds far quicker.


def _times(rows: list[Row]) -> dict[int, float]:
    return {row.passage.item_id: row.time for row in rows}
