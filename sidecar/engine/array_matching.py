"""Lining up a host's whole message array with what the session already holds."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import takewhile

from msgspec import Struct

from sidecar.engine.array_edits import Past
from sidecar.engine.fingerprints import Print, Printer, common_prefix, print_of
from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar.history.state import History
from sidecar_protocol.common import IdRanges


class View(Struct, frozen=True):
    """An array that a host may be extending, without its leading system messages.

    `ids` has the item of each message, or 0 for one of our own. It accounts for every item up to `through`.
    """

    prints: list[Print]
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


class Transcript:
    """A print of each message on the branch. It is a cache, built only for hosts that send their array.

    `variants` has the host's latest revision of an item.
    """

    def __init__(self) -> None:
        self.printer = Printer()
        self.variants: dict[int, Print] = {}
        self._branch: IdRanges = ()
        self._prints: dict[int, Print] = {}
        self._leading: dict[int, Print] = {}

    def view(self, history: History, past: Past) -> View:
        """Without the system messages that stood at the head of an array."""
        branch = ranges.without(history.branch, ((0, history.array_start - 1),))
        for item_id in ranges.ids(ranges.without(self._branch, branch)):
            self._prints.pop(item_id, None)
            self._leading.pop(item_id, None)
        for original in past.originals(ranges.without(branch, self._branch)):
            found = print_of(original.message)
            leads = found.is_system and original.leading and (original.at is not None or not self._prints)
            (self._leading if leads else self._prints)[original.id] = found
        self._branch = branch
        return _in_order(self._prints)

    def as_read(self) -> View:
        """As `transcript/read` gives it, with each new system text where it arrived."""
        first = min(self._prints, default=0)
        return _in_order(self._prints | {item_id: each for item_id, each in self._leading.items() if item_id > first})


def leading_of(prints: Sequence[Print]) -> list[Print]:
    return list(takewhile(lambda each: each.is_system, prints))


def view_of_request(prints: list[Print], entries: Sequence[Entry], entry_prints: Sequence[Print], through: int) -> View:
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


def best_match(body: list[Print], transcript: View, others: Iterable[View], dropped: IdRanges) -> Match:
    """The view that explains the most of `body`; the transcript wins a tie."""
    matches = (_match(body, view, transcript, dropped) for view in (transcript, *others))
    return max(matches, key=lambda match: (len(match.ids), match.kept))


def _match(body: list[Print], view: View, transcript: View, dropped: IdRanges) -> Match:
    shared = common_prefix(body, view.prints)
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


def _in_order(prints: dict[int, Print]) -> View:
    ids = sorted(prints)
    return View([prints[item_id] for item_id in ids], ids, ids[-1] if ids else 0)
