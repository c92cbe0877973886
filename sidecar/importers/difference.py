"""Finds what a session lacks of a file that was imported into it before."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, takewhile, tee
from typing import NamedTuple

import msgspec

from sidecar.dialects.fingerprints import canonical
from sidecar.dialects.interface import Json
from sidecar.dialects.registry import dialect_named
from sidecar.history.items import REPLY_KINDS
from sidecar.importers.spool import Spool, Spooled, encoded
from sidecar_client import TranscriptEntry
from sidecar_protocol.common import DialectName

_REDACTED = b"[redacted]"
_MOST_INJECTED = 100
"""So many messages in a row may be new to an old session."""


class Match(NamedTuple):
    """A message of the file, and the item of the session that holds it."""

    position: int
    item_id: int


START = Match(0, 0)


class Difference(NamedTuple):
    """The session agrees with the file up to `shared`. From `outdated` on, it holds what the file has since revised.

    `redacted` has, by position, the session's copies of messages from which the user has removed a text.
    """

    shared: Match
    outdated: int | None = None
    redacted: Mapping[int, Json] = {}

    def to_add(self, spool: Spool) -> Iterator[Spooled]:
        for each in spool.after(self.shared.position):
            copy = self.redacted.get(each.position)
            yield each._replace(message=msgspec.Raw(encoded(copy))) if copy else each


class Diverged(Exception):
    def __init__(self, line: int, item_id: int) -> None:
        super().__init__(f"the message at line {line} is not the session's item {item_id}")


def compare(
    spool: Spool, dialect: DialectName, stored: Iterable[TranscriptEntry], since: Match = START, *, is_old: bool = False
) -> Difference:
    """Finds where the file leaves `stored`, the session's messages after `since`, holding one at a time.

    Raises `Diverged` rather than give up a message that the file never had. A session that `is_old` was made by the
    first release, which took every branch and other injected messages, so those that only one side has are passed over.
    """
    shared, rest, file = since, iter(stored), spool.after(since.position)
    entry, spooled, takes_usage = next(rest, None), next(file, None), not is_old
    while entry and spooled:
        filed = msgspec.json.decode(spooled.message)
        if _is_same(filed, entry.message):
            if takes_usage and spooled.info and spooled.info.usage and not entry.info.usage:
                # The usage was logged later. It is taken unless the session has gone on by itself.
                rest, ahead = tee(rest)
                displaced = (each.message for each in chain([entry], ahead))
                if (redacted := _redacted_among(displaced, spool, shared.position)) is not None:
                    return Difference(shared, entry.item_id, redacted)
                takes_usage = False
            shared = Match(spooled.position, entry.item_id)
            entry, spooled = next(rest, None), next(file, None)
        elif is_old and (
            (entry.info.synthetic and _is_unfiled(entry.message, spool, shared.position))
            or _is_taken_back(entry.message, spool, shared.position, spooled.position)
        ):
            entry = next(rest, None)
        elif is_old and spooled.info and spooled.info.synthetic:
            shared, spooled = shared._replace(position=spooled.position), next(file, None)
        else:
            return _revision(spool, dialect, spooled, entry, (each.message for each in rest), shared)
    return Difference(shared)


def _revision(
    spool: Spool, dialect: DialectName, spooled: Spooled, entry: TranscriptEntry, later: Iterable[Json], shared: Match
) -> Difference:
    """Explains two messages that differ by a reply that has grown, or by a branch that the file has left."""
    redacted, grown = None, _with_redacted_parts(msgspec.json.decode(spooled.message), entry.message)
    if _has_grown(dialect, grown, entry.message):
        if (redacted := _redacted_among(later, spool, spooled.position)) is not None:
            redacted[spooled.position] = grown
    elif spool.has_forked:
        redacted = _redacted_among(chain([entry.message], later), spool, shared.position)
    if redacted is None:
        raise Diverged(spooled.line, entry.item_id)
    return Difference(shared, entry.item_id, redacted)


def _is_unfiled(message: Json, spool: Spool, after: int) -> bool:
    return not any(_is_same(each, message) for _, each in islice(spool.on_any_branch(after), _MOST_INJECTED))


def _is_taken_back(message: Json, spool: Spool, after: int, before: int) -> bool:
    """Whether it lies in the file between two neighbours of the current branch."""
    between = takewhile(lambda each: each[0] < before, spool.on_any_branch(after))
    return any(_is_same(each, message) for _, each in between)


def _redacted_among(displaced: Iterable[Json], spool: Spool, after: int) -> dict[int, Json] | None:
    """Finds the redacted ones, by their positions in the file. None if a displaced message never was in it."""
    redacted, filed = {}, spool.on_any_branch(after)
    for message in displaced:
        position = next((position for position, each in filed if _is_same(each, message)), None)
        if position is None and not spool.ever_held(message):
            return None
        if position is not None and _REDACTED in encoded(message):
            redacted[position] = message
    return redacted


def _with_redacted_parts(filed: Json, stored: Json) -> Json:
    """`filed`, with the parts from which the user has removed a text as the session has them."""
    new, old = filed.get("content"), stored.get("content")
    if not (isinstance(new, list) and isinstance(old, list)):
        return filed
    parts = [
        kept if _REDACTED in encoded(kept) and _is_same({"content": [part]}, {"content": [kept]}) else part
        for part, kept in zip(new, old, strict=False)
    ]
    return filed | {"content": parts + new[len(parts) :]}


def _is_same(filed: Json, stored: Json) -> bool:
    """Whether the engine takes the two for one message, where `[redacted]` in the stored one stands for any text."""
    if filed == stored:
        return True
    whole, (first, *pieces) = _canonical(filed), _canonical(stored).split(_REDACTED)
    if not pieces:
        return whole == first
    at = len(first)
    for piece in pieces[:-1]:
        if (at := whole.find(piece, at)) < 0:
            return False
        at += len(piece)
    return whole.startswith(first) and whole.endswith(pieces[-1], at)


def _canonical(message: Json) -> bytes:
    """The engine's spelling of a message, less its signatures: redacting a thinking block empties that."""
    if isinstance(content := message.get("content"), list):
        message = message | {"content": [part | {"signature": ""} if "signature" in part else part for part in content]}
    return canonical(msgspec.Raw(encoded(message)))


def _has_grown(dialect: DialectName, filed: Json, stored: Json) -> bool:
    new, old = (dialect_named(dialect).parse(message) for message in (filed, stored))
    if not all(item.kind in REPLY_KINDS for item in (*new, *old)):
        return False
    new_words, old_words = ("\n".join(item.words for item in items).strip() for items in (new, old))
    return new_words.startswith(old_words) and (new_words != old_words or len(new) > len(old))
