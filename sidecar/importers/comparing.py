"""What a session lacks of a file that was imported into it before."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from sidecar.dialects.interface import Json
from sidecar.dialects.registry import dialect_named
from sidecar.history.items import REPLY_KINDS
from sidecar.importers.spool import Spool, canonical
from sidecar_protocol.common import DialectName

_REDACTED = b"[redacted]"


class Match(NamedTuple):
    """A message of the file, and the item of the session that holds it."""

    position: int
    item_id: int


START = Match(0, 0)


class Difference(NamedTuple):
    """The session agrees with the file up to `shared`. From `outdated` on, it holds what the file has since revised."""

    shared: Match
    outdated: int | None = None


class Diverged(Exception):
    def __init__(self, line: int, item_id: int) -> None:
        super().__init__(f"the message at line {line} is not the session's item {item_id}")


def compare(spool: Spool, dialect: DialectName, stored: Iterable[tuple[int, Json]], since: Match = START) -> Difference:
    """`stored` is the session's ids and messages after `since`. Raises `Diverged` rather than give up any of them."""
    shared, rest = since, iter(stored)
    for spooled, (item_id, message) in zip(spool.after(since.position), rest, strict=False):
        filed = msgspec.json.decode(spooled.message)
        if filed == message or _is_same(filed, message):
            shared = Match(spooled.position, item_id)
            continue
        is_revised = _has_grown(dialect, filed, message) or (spool.has_forked and spool.ever_held(message))
        if is_revised and all(spool.ever_held(displaced) for _, displaced in rest):
            return Difference(shared, item_id)
        raise Diverged(spooled.line, item_id)
    return Difference(shared)


def _is_same(filed: Json, stored: Json) -> bool:
    """But for key order, cache markers and what the user has redacted since."""
    whole, (first, *pieces) = canonical(_unsigned(filed)), canonical(_unsigned(stored)).split(_REDACTED)
    if not pieces:
        return whole == first
    at = len(first)
    for piece in pieces[:-1]:
        if (at := whole.find(piece, at)) < 0:
            return False
        at += len(piece)
    return whole.startswith(first) and whole.endswith(pieces[-1], at)


def _unsigned(message: Json) -> Json:
    """Redacting a thinking block also empties its signature."""
    if not isinstance(content := message.get("content"), list):
        return message
    return message | {"content": [part | {"signature": ""} if "signature" in part else part for part in content]}


def _has_grown(dialect: DialectName, filed: Json, stored: Json) -> bool:
    new, old = (dialect_named(dialect).parse(message) for message in (filed, stored))
    if not all(item.kind in REPLY_KINDS for item in (*new, *old)):
        return False
    new_words, old_words = ("\n".join(item.words for item in items).strip() for items in (new, old))
    return new_words.startswith(old_words) and (new_words != old_words or len(new) > len(old))
