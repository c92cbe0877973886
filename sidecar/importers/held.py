"""What an agent still holds, for those whose log gives the whole new history after a compaction."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import msgspec
from msgspec.structs import replace

from sidecar.dialects.interface import Json
from sidecar.dialects.registry import dialect_named
from sidecar.history import injected, ranges
from sidecar.history.items import REPLY_KINDS, Item
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import INJECTED, synthetic
from sidecar.importers.spool import encoded
from sidecar_protocol.common import Restart


class Held:
    """Finds the messages of a new history among the earlier ones, so that the transcript has each once."""

    def __init__(self, into: Conversation) -> None:
        self._into = into
        self._positions: dict[Hashable, list[int]] = defaultdict(list)
        self._read_through = 0

    def replace(self, summary: Json | None, others: Iterable[Json], restart: Restart) -> None:
        """Adds the summary, and those of the others that are new, and keeps the rest."""
        into, parse = self._into, dialect_named(self._into.dialect).parse
        for each in into.spool.after(self._read_through):
            for key in _keys(parse(msgspec.json.decode(each.message))):
                self._positions[key].append(each.position)
        self._read_through = into.spool.last_position
        earlier, kept, new = self._positions, defaultdict[Hashable, list[int]](list), []
        for given in others:
            message = msgspec.json.decode(encoded(given))
            into.check(message)
            items = parse(message)
            is_standing = items[0].kind == "system" or injected.separate_parts(items)[1] == injected.INSTRUCTIONS
            found = [key for key in _keys(items) if earlier[key]]
            for key in found:  # Of repeated instructions, the daemon has the first copy.
                kept[key].append(earlier[key].pop(0 if is_standing else -1))
            if not found:
                new.append((message, injected.INSTRUCTIONS if is_standing else INJECTED))
        self._positions = kept
        positions = ranges.of(position for each in kept.values() for position in each)
        into.restart = replace(restart, kept=ranges.union(restart.kept, positions))
        for message, reason in [(summary, injected.SUMMARY), *new] if summary else new:
            into.add(message, synthetic(reason))


def _keys(items: tuple[Item, ...]) -> list[Hashable]:
    """Names a message by its calls or results, and else by its words: a copy may lack ids, thinking and output."""
    calls: list[Hashable] = [("call", call.id) for item in items for call in item.calls]
    results: list[Hashable] = [("result", item.call_id) for item in items if item.kind == "tool_result"]
    words = "".join(item.text for item in items if item.kind != "reasoning")
    return calls + results or [hash((items[0].kind in REPLY_KINDS, words))]
