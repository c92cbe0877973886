"""Places an arriving tool result. Ids can repeat across turns, so it answers the nearest call with its id."""

from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from sidecar.dialects.call_ids import may_be_renamed
from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import rounds
from sidecar.history.events import Rewritten
from sidecar.history.injected import LATE_RESULT_TAG
from sidecar.history.items import Call, Entry, Item
from sidecar.history.outcomes import failure_of
from sidecar.history.rounds import Exchange


class _Round:
    """A round's open calls. A new result goes behind `last`: before fillers, and before dangling reasoning."""

    def __init__(self, members: list[Entry], each: rounds.Round) -> None:
        self.start, self.first = each.start, members[0].id
        self.last = next((e.id for e in reversed(members) if e.form != "filler" and not e.is_only_reasoning), 0)
        self.is_rewritten = False
        self.running: dict[str, Exchange] = {}
        self._waiting: defaultdict[str, deque[Exchange]] = defaultdict(deque)
        self._edited = [exchange for exchange in each.exchanges if exchange.asker.form != "original"]
        self._ids: defaultdict[str, deque[str]] = defaultdict(deque)
        for exchange in each.exchanges:
            if exchange.answerer is None or exchange.answerer.form == "filler":
                self._waiting[exchange.call.id].append(exchange)
                self._ids[exchange.call.name].append(exchange.call.id)
            elif exchange.result is None:
                self.running[exchange.call.id] = exchange

    def take(self, result: Item) -> Exchange | None:
        """Takes the next open call with the result's id, or one that we renamed because it repeated the id."""
        call_id = result.call_id or ""
        if result.tool_name and not self._waiting[call_id]:
            call_id = self._first_open(call_id) if call_id == result.tool_name else result.tool_name
        elif not self._waiting[call_id]:
            renamed = (each.call.id for each in self._edited if may_be_renamed(each.call.id, call_id))
            call_id = next((each for each in renamed if self._waiting[each]), call_id)
        return self._waiting[call_id].popleft() if self._waiting[call_id] else None

    def awaits(self, call_id: str) -> bool:
        return bool(self._waiting[call_id])

    def _first_open(self, tool_name: str) -> str:
        """The id of the call that a result without an id answers."""
        ids = self._ids[tool_name]
        while ids and not self._waiting[ids[0]]:
            ids.popleft()
        return ids[0] if ids else tool_name


class Placement(Struct, frozen=True):
    """Where a message goes, and the call that each part answers. `round` and `at` are None if none does."""

    answers: dict[int, Exchange]
    round: _Round | None = None
    at: int | None = None


class Pairing:
    """Pairs the results of one append with their calls, reading each round only once."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._called: set[str] | None = None  # Once an orphan has had the whole history read, the next need not.
        self._nearest: dict[str, _Round] = {}
        self._unread: Iterator[rounds.Round] | None = None

    def forget(self, arrived: tuple[Item, ...] = ()) -> None:
        """Forgets the rounds read so far. Call it after any change to the entries but a result's arrival."""
        self._nearest, self._unread = {}, None
        if self._called is not None:
            self._called.update(key for item in arrived for call in item.calls for key in self._keys(call))

    def place(self, items: tuple[Item, ...]) -> Placement:
        """Places a message in the newest round in which it answers anything."""
        parts: defaultdict[_Round, dict[int, Item]] = defaultdict(dict)
        for part, item in enumerate(items):
            if item.kind == "tool_result" and (each := self._round_for(item)):
                parts[each][part] = item
        for each in sorted(parts, key=lambda each: -each.start):
            if answers := {part: taken for part, item in parts[each].items() if (taken := each.take(item))}:
                return Placement(answers, each, (self._draft.history.index_of(each.last) or 0) + 1)
        return Placement({})

    def settle(self, entry: Entry, placement: Placement) -> None:
        """Removes the fillers that `entry` replaces, and its parts that answer nothing."""
        draft, edits = self._draft, {}
        if placement.round:
            placement.round.last = entry.id
            self._replace_fillers(placement.round, [each.answerer for each in placement.answers.values()])
        for part, item in enumerate(entry.items):
            if exchange := placement.answers.get(part):
                if exchange.call.id != item.call_id:
                    edits[part] = Edit(call_id=exchange.call.id)
                if item.running and placement.round:
                    placement.round.running[exchange.call.id] = exchange
            elif item.kind == "tool_result":
                edits[part] = Edit(self._notice(entry, item), remove=True)
        if edits:
            with draft.reducing("repair", "a result answers no open call of its id", unsent=True):
                if any(edit.text for edit in edits.values()):
                    notice = draft.dialect.edit(entry.decoded(), edits)
                    draft.replace(entry.id, notice, "notice", provisional=draft.options.passthrough)
                else:
                    draft.edit(entry, edits, "cleaned")

    def _keys(self, call: Call) -> tuple[str, ...]:
        """What a result may name its call by."""
        return (call.id, call.name) if self._draft.dialect.pairs_by_name else (call.id,)

    def _round_for(self, result: Item) -> _Round | None:
        """Some hosts give a result an id of their own, where the call came with none."""
        named = self._round_of(result.tool_name) if result.tool_name else None
        return named if named and named.awaits(result.tool_name) else self._round_of(result.call_id or "")

    def _round_of(self, call_id: str) -> _Round | None:
        if self._called is not None and call_id not in self._called:
            return None
        entries = self._draft.history.entries
        self._unread = self._unread or rounds.newest_first(entries, self._draft.spans)
        while call_id not in self._nearest and (each := next(self._unread, None)):
            read = _Round(entries[each.start : each.end], each)
            for key in (key for exchange in each.exchanges for key in self._keys(exchange.call)):
                self._nearest.setdefault(key, read)
        if call_id not in self._nearest:
            self._called = set(self._nearest)
        return self._nearest.get(call_id)

    def _replace_fillers(self, each: _Round, answerers: list[Entry | None]) -> None:
        draft, fillers = self._draft, [entry for entry in answerers if entry]
        if fillers and not each.is_rewritten:
            each.is_rewritten = True
            # Where results go out in the order of their calls, a late one can land before the others.
            first = each.first if draft.dialect.pairs_by_name else each.last
            draft.emit(Rewritten("late_result", draft.first_affected({first}, draft.history.entries)))
        draft.remove(fillers)

    def _notice(self, entry: Entry, result: Item) -> str | None:
        """Words a notice for the result of a call that was last seen running, or compacted while open."""
        if each := self._round_of(result.call_id or ""):
            asked = each.running.get(result.call_id or "")
            return as_notice(result, asked.asker.id, asked.call.name) if asked else None
        ledger = self._draft.history.ledger
        command = next((each for each in reversed(ledger.commands) if each.call_id == (result.call_id or None)), None)
        if command is None:
            return None
        if not result.running:
            failure = failure_of(result)
            outcome = "ok" if failure is None else "failed"
            known = replace(command, outcome=outcome, result_id=entry.id, detail=failure or "", call_id="")
            self._draft.keep_head(
                replace(ledger, commands=tuple(known if c is command else c for c in ledger.commands))
            )
        return as_notice(result, command.item_id, command.text)


def as_notice(result: Item, asker_id: int, call: str, lead: str = "Late result") -> str:
    """Wraps a tool's output so that it is not taken for the user's words. The output cannot close the tag."""
    text = f"{lead} of the call in item {asker_id}: {call}\n{result.text}"
    return (
        f"<{LATE_RESULT_TAG}>\n{text.replace(f'</{LATE_RESULT_TAG}', f'&lt;/{LATE_RESULT_TAG}')}\n</{LATE_RESULT_TAG}>"
    )
