"""Lining up a host's whole message array with what the session already holds."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from sidecar.dialects.markers import without_markers
from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar_protocol.common import IdRanges

_SORTED = msgspec.json.Encoder(order="sorted")


class Print(Struct, frozen=True, gc=False):
    """Equal for two messages that say the same, however they are spelled and wherever their cache markers are."""

    digest: int
    is_system: bool = False


class Printer:
    """Remembers the spellings of the last call, so that a step decodes only what is new."""

    def __init__(self) -> None:
        self._earlier: dict[int, Print] = {}
        self._current: dict[int, Print] = {}

    def next_call(self) -> None:
        self._earlier, self._current = self._current, {}

    def __call__(self, messages: Iterable[Raw]) -> list[Print]:
        prints = []
        for raw in messages:
            spelling = len(raw) << 32 | crc32(raw)
            found = self._current[spelling] = (
                self._earlier.get(spelling) or self._current.get(spelling) or print_of(raw)
            )
            prints.append(found)
        return prints


class View(Struct, frozen=True):
    """An array that a host may be extending, without its leading system messages.

    `ids` has the item of each message, or 0 for one of our own. It accounts for every item up to `through`.
    """

    prints: Sequence[Print]
    ids: Sequence[int]
    through: int
    leading: Sequence[Print] | None = None
    """Set if the array is one that we handed out, or grew from one."""


class Match(Struct, frozen=True):
    """The first messages of the array are known, as `ids`. The transcript's items from `kept` on are not in it."""

    view: View
    ids: list[int]
    kept: int
    is_whole: bool


def print_of(raw: Raw) -> Print:
    try:
        message = without_markers(msgspec.json.decode(raw))
    except msgspec.DecodeError:
        message = None
    if not isinstance(message, dict):
        return Print(hash(bytes(raw)))  # Matches nothing that is stored, and is refused as a new message.
    plain = {key: value for key, value in message.items() if value is not None and (key, value) != ("type", "message")}
    if _is_one_text_block(plain.get("content")):
        plain["content"] = plain["content"][0]["text"]
    return Print(hash(_SORTED.encode(plain)), plain.get("role") in ("system", "developer"))


def leading_of(prints: Sequence[Print]) -> list[Print]:
    return list(takewhile(lambda each: each.is_system, prints))


def view_of_request(
    prints: Sequence[Print], entries: Sequence[Entry], entry_prints: Sequence[Print], through: int
) -> View:
    """A message that joins several entries counts as the oldest item among them."""
    places: dict[Print, list[int]] = {}
    for index in reversed(range(len(entries))):
        places.setdefault(entry_prints[index], []).append(index)
    found = [places[each].pop() if places.get(each) else None for each in prints]
    taken, ids, following = set(found), [], 0
    for exact in found:
        if exact is not None:
            ids.append(max(entries[exact].id, 0))
            following = exact + 1
            continue
        joined = [entries[at] for at in takewhile(lambda at: at not in taken, range(following, len(entries)))]
        ids.append(min((entry.id for entry in joined if entry.id > 0 and entry.kind != "system"), default=0))
        following += bool(joined)
    leading = leading_of(prints)
    return View(prints[len(leading) :], ids[len(leading) :], through, leading)


def best_match(body: Sequence[Print], transcript: View, others: Iterable[View], dropped: IdRanges) -> Match:
    """The view that explains the most of `body`; the transcript wins a tie."""
    matches = (_match(body, view, transcript, dropped) for view in (transcript, *others))
    return max(matches, key=lambda match: (len(match.ids), match.kept))


def _match(body: Sequence[Print], view: View, transcript: View, dropped: IdRanges) -> Match:
    shared = _shared(body, view.prints)
    first_missing = min(filter(None, view.ids[shared:]), default=view.through + 1)
    ids = list(view.ids[:shared])
    while ids and ids[-1] > first_missing:  # Our request puts a result before a steer that came first.
        ids.pop()
    kept = bisect_left(transcript.ids, first_missing) if shared else 0
    # What follows may be in the transcript already, from another window or from a call that is being repeated.
    while kept < len(transcript.ids):
        if len(ids) < len(body) and body[len(ids)] == transcript.prints[kept]:
            ids.append(transcript.ids[kept])
        elif not ranges.holds(dropped, transcript.ids[kept]):
            break
        kept += 1
    return Match(view, ids, kept, is_whole=kept == len(transcript.ids))


def _shared(one: Sequence[Print], other: Sequence[Print]) -> int:
    shortest = min(len(one), len(other))
    if one[:shortest] == other[:shortest]:
        return shortest
    return next(index for index in range(shortest) if one[index] != other[index])


def _is_one_text_block(content: Any) -> bool:
    if not (isinstance(content, list) and len(content) == 1 and isinstance(content[0], dict)):
        return False
    given = {key for key, value in content[0].items() if value is not None}
    return given == {"type", "text"} and content[0]["type"] in ("text", "input_text")
