"""Call ids that repeat, which some models produce and some providers refuse."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

from sidecar.history.items import Call, Entry

_STEM = 56
"""Leaves room for a suffix within the providers' 64 characters."""


class UniqueIds:
    """A new id depends only on the ids before it, so appending never changes an earlier one."""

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
    if not _has_repeats(entries):
        return {}
    unique = UniqueIds()
    waiting: dict[str, deque[str]] = {}
    renamed: dict[int, dict[int, str]] = {}
    for at, entry in enumerate(entries):
        for part, item in enumerate(entry.items):
            if item.calls:
                old = item.calls[0].id
                new = unique.take(old)
                waiting.setdefault(old, deque()).append(new)
            elif item.call_id is not None and waiting.get(item.call_id):
                old, new = item.call_id, waiting[item.call_id].popleft()
            else:
                continue
            if new != old:
                renamed.setdefault(at, {})[part] = new
    return renamed


def _has_repeats(entries: Sequence[Entry]) -> bool:
    ids = [call.id for entry in entries for item in entry.items for call in item.calls]
    return len(set(ids)) < len(ids)
