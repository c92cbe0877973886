"""The transcript as an array, and the edits that bring it in line with a host's.

The originals stay in the log, where `toRevision` finds them again.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from sidecar.compaction.head import write_head
from sidecar.dialects.fingerprints import Fingerprint, Fingerprinter, fingerprint_of, leading_of
from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.engine import pins_and_drops
from sidecar.engine.parse_messages import parse_message
from sidecar.engine.preparing import Prepared
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.events import Appended, Pinned, Retracted, Rewritten
from sidecar.history.items import Entry, may_be_marked
from sidecar.history.state import History
from sidecar_protocol.common import IdRanges


class Past(Struct, frozen=True):
    """Gives the engine what only the log knows. `rewind` takes a draft back to just before an item."""

    originals: Callable[[IdRanges], Iterable[Appended]]
    rewind: Callable[[Draft, int], None]


def retract(draft: Draft, body_ids: Sequence[int], kept: int, past: Past, *, needs_task: bool = False) -> None:
    """Takes back all but the first `kept` items.

    Some hosts change their last message on every step, so only an edit under a summary costs the compaction.
    With `needs_task` no new prompt follows, so a compaction that took one of these items for the task is undone too.
    """
    history, first, ids = draft.history, body_ids[kept], set(body_ids[kept:])
    summarized = max((last for summary in history.summaries for _, last in summary.source_ids), default=0)
    held = history.entries[: bool(history.summaries)]  # A summary quotes the task, which stays in the request too.
    has_task = any(entry.starts_turn and entry.id not in ids for entry in history.entries)
    lost_task = needs_task and bool(history.summaries) and not has_task
    if first <= summarized or lost_task or any(entry.id in ids for entry in (*history.preamble, *held)):
        system = [entry.raw for entry in leading_entries(draft, body_ids)]
        _rewind(draft, first, past)
        replace_leading(draft, system, list(map(fingerprint_of, system)), body_ids, keep_hoisted=False)
        return
    (original,) = past.originals(ranges.of([first]))
    own = dropwhile(lambda entry: entry.id not in ids, history.entries)
    draft.remove(entry for entry in own if entry.id < 0)
    pins, ledger = history.pins, history.ledger
    draft.emit(Retracted(ranges.of(ids), original.turn - original.starts_turn), Rewritten("edit", first))
    names = tuple(name for name in ledger.names if name.item_id not in ids)  # Pruning indexes items of the tail.
    if names != ledger.names or (history.head and pins != history.pins):
        write_head(draft, "edit", replace(ledger, names=names))


def _rewind(draft: Draft, item_id: int, past: Past) -> None:
    """Rewinds to before an item, and keeps what the host has since dropped or pinned."""
    dropped, pins = draft.history.dropped, draft.history.pins
    past.rewind(draft, item_id)
    branch, parse = draft.history.branch, parser(draft.session.dialect)
    revived = ranges.without(ranges.common(dropped, branch), draft.history.dropped)
    pins_and_drops.drop(draft, [entry_of(original, parse) for original in past.originals(revived)])
    pins = tuple(pin for pin in pins if pin.item_id is None or ranges.holds(branch, pin.item_id))
    if pins != draft.history.pins:
        draft.emit(Pinned(pins))
        write_head(draft, "pin")


def replace_leading(
    draft: Draft,
    messages: Sequence[Raw],
    fingerprints: Sequence[Fingerprint],
    body_ids: Sequence[int],
    *,
    keep_hoisted: bool,
) -> None:
    """Stores new leading system messages. `keep_hoisted` skips those that our own reply moved to the front."""
    opening = leading_entries(draft, body_ids)
    hoisted = {fingerprint_of(entry.raw) for entry in draft.history.preamble if keep_hoisted and entry not in opening}
    wanted = [(index, each) for index, each in enumerate(fingerprints) if each not in hoisted]
    if [fingerprint_of(entry.raw) for entry in opening] == [each for _, each in wanted]:
        return
    with draft.reducing("replace", "the host replaced the system text", unsent=True):
        draft.remove(opening)
    for at, (index, _) in enumerate(wanted):
        raw, _, items = parse_message(draft.dialect, messages[index], index)
        item_id, estimated = draft.session.next_item, draft.rules.count.estimated
        draft.emit(
            Appended(item_id, raw, draft.cost(items), draft.history.turns, at=at, leading=True, estimated=estimated)
        )
    draft.emit(Rewritten("system"))


def leading_entries(draft: Draft, body_ids: Sequence[int]) -> list[Entry]:
    """The system messages that stood at the head of the host's array."""
    return [entry for entry in draft.history.preamble if entry.id > 0 and entry.id not in body_ids]


class ArrayView(Struct, frozen=True):
    """An array that a host may be extending, without its leading system messages.

    `ids` has the item of each message, or 0 for one of our own. It accounts for every item up to `through`.
    """

    fingerprints: list[Fingerprint]
    ids: Sequence[int]
    through: int
    leading: Sequence[Fingerprint] | None = None
    """Set if the array is one that we handed out, or grew from one."""


class Transcript:
    """Caches a fingerprint of each message on the branch, for hosts that send their array.

    `variants` has the host's latest revision of an item.
    """

    def __init__(self) -> None:
        self.fingerprinter = Fingerprinter()
        self.variants: dict[int, Fingerprint] = {}
        self._branch: IdRanges = ()
        self._fingerprints: dict[int, Fingerprint] = {}
        self._leading: dict[int, Fingerprint] = {}

    def split(self, messages: Sequence[Raw]) -> tuple[list[Fingerprint], list[Fingerprint]]:
        """Starts a call: returns the fingerprints of an array's leading system messages, and those of its body."""
        self.fingerprinter.next_call()
        fingerprints = self.fingerprinter(messages)
        leading = leading_of(fingerprints)
        return leading, fingerprints[len(leading) :]

    def view(self, history: History, past: Past) -> ArrayView:
        """Returns the stored messages, without the system messages that stood at the head of an array."""
        branch = ranges.without(history.branch, ((0, history.array_start - 1),))
        for item_id in ranges.ids(ranges.without(self._branch, branch)):
            self._fingerprints.pop(item_id, None)
            self._leading.pop(item_id, None)
        for original in past.originals(ranges.without(branch, self._branch)):
            found = fingerprint_of(original.message)
            leads = found.is_system and original.leading and (original.at is not None or not self._fingerprints)
            (self._leading if leads else self._fingerprints)[original.id] = found
        self._branch = branch
        return _in_order(self._fingerprints)

    def as_read(self) -> ArrayView:
        """Returns the messages as `transcript/read` gives them, with each new system text where it arrived."""
        first = min(self._fingerprints, default=0)
        return _in_order(
            self._fingerprints | {item_id: each for item_id, each in self._leading.items() if item_id > first}
        )


def _in_order(fingerprints: dict[int, Fingerprint]) -> ArrayView:
    ids = sorted(fingerprints)
    return ArrayView([fingerprints[item_id] for item_id in ids], ids, ids[-1] if ids else 0)


def with_newest_copies(
    draft: Draft, prepared: Prepared, newest: dict[int, Raw], fingerprinter: Fingerprinter
) -> Prepared:
    """Gives the request the cache markers of the host's newest copies and, under `passthrough`, their spelling too.

    Hosts move their markers on every step, which is no change to store.
    """
    moved, changed, is_passthrough = draft.trial(), False, draft.options.passthrough
    for entries in (moved.history.preamble, moved.history.entries) if is_passthrough else (moved.history.entries,):
        for index, entry in enumerate(entries):
            copy = newest.get(entry.id)
            if copy is None or copy == entry.raw:
                continue
            if (
                is_passthrough
                and entry.form in ("original", "revised")
                and fingerprinter([copy]) == fingerprinter([entry.raw])
            ):
                entries[index], changed = replace(entry, raw=copy), True
            elif entry.as_sent and fingerprinter([copy]) == fingerprinter([Raw(entry.as_sent.encode())]):
                entries[index], changed = replace(entry, as_sent=bytes(copy).decode()), True
            elif may_be_marked(copy) or entry.may_be_marked:
                message = draft.dialect.with_markers_of(entry.decoded(), msgspec.json.decode(copy))
                if refused := draft.session.limits.refused_fields:
                    message = draft.dialect.without_fields(message, refused)
                entries[index], changed = replace(entry, raw=Raw(msgspec.json.encode(message))), True
    if not changed:
        return prepared
    request = moved.render(moved.closing)
    return replace(prepared, result=replace(prepared.result, messages=request.messages, system=request.system))
