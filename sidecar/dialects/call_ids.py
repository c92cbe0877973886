"""Call ids that repeat, which some models produce and some providers refuse."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

from sidecar.history.items import Call, Entry

Places = list[tuple[int, int]]
"""Indexes of entry and of item."""
_STEM = 56
"""Leaves room for a suffix within the providers' 64 characters."""


class UniqueIds:
    """Renames repeated ids. Each depends only on those before it, so appending changes no earlier one."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats = Counter[str]()

    def take(self, wanted: str) -> str:
        given, stem = wanted, wanted[:_STEM]
        while given in self._taken:
            self._repeats[stem] += 1
            given = f"{stem}_{self._repeats[stem] + 1}"
        self._taken.add(given)
        return given


def ids_within_message(calls: Sequence[Call]) -> list[str | None]:
    """The id that each call of one message is sent with. None for a call that only repeats an earlier one."""
    unique = UniqueIds(call.id for call in calls)
    seen: dict[str, set[Call]] = {}
    ids: list[str | None] = []
    for call in calls:
        earlier = seen.setdefault(call.id, set())
        ids.append(call.id if not earlier else None if call in earlier else unique.take(call.id))
        earlier.add(call)
    return ids


def may_be_renamed(given: str, wanted: str) -> bool:
    """Whether `given` has the form that `UniqueIds` gives a repeat of `wanted`."""
    stem, _, number = given.rpartition("_")
    return stem == wanted[:_STEM] and number.isdigit()


def renamed_parts(entries: Sequence[Entry]) -> dict[int, dict[int, str]]:
    """The new id of each call whose id was used before, and of its result, by index of entry and of item."""
    ids = [call.id for entry in entries for item in entry.items for call in item.calls]
    if len(set(ids)) == len(ids):
        return {}
    unique = UniqueIds()
    renamed: dict[int, dict[int, str]] = {}
    for call, places in paired_calls(entries):
        if (new := unique.take(call.id)) != call.id:
            for at, part in places:
                renamed.setdefault(at, {})[part] = new
    return renamed


def paired_calls(entries: Sequence[Entry]) -> list[tuple[Call, Places]]:
    """Returns each call with its place, then its result's. Calls that share an id are answered in order."""
    pairs: list[tuple[Call, Places]] = []
    waiting: dict[str | None, deque[Places]] = {}
    for at, entry in enumerate(entries):
        for part, item in enumerate(entry.items):
            if item.calls:
                pairs.append((item.calls[0], places := [(at, part)]))
                waiting.setdefault(item.calls[0].id, deque()).append(places)
            elif waiting.get(item.call_id):
                waiting[item.call_id].popleft().append((at, part))
    return pairs
