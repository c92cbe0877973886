"""A change in the making. Policies emit events into a draft; the daemon stores them, or throws the draft away."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, dropwhile, takewhile

import msgspec
from msgspec import Raw, Struct

from sidecar.dialects import markers
from sidecar.dialects.base import Dialect
from sidecar.dialects.interface import Edit, Json, Parts, Request
from sidecar.dialects.media import media_tokens
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.registry import parser
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.apply import Sources, apply
from sidecar.history.items import Entry, Form, Item
from sidecar.history.state import History, Ledger, Session
from sidecar.tokens.calibration import estimate_within, predicted
from sidecar.tokens.counter import Counter, items_tokens
from sidecar_protocol.compactions import Summary
from sidecar_protocol.options import Options

BRIDGE_TOKENS = 10
"""Set aside for the short reply that a dialect may put between two user messages."""


class Rules(Struct, frozen=True):
    """All that a policy needs from outside. The two paths are only quoted, for an agent's own file tools."""

    dialect: Dialect
    options: Options
    facts: ModelFacts
    count: Counter
    restore: Callable[[ev.Rewound], History]
    log_path: str = ""
    index_path: str = ""


class Draft:
    """Collects and applies a change's events. Sizes are our own count; `predicted` gives the provider's."""

    def __init__(self, session: Session, rules: Rules, now: float) -> None:
        self.base = session
        self.session = session.copy()
        self.session.revision, self.session.updated_at = session.revision + 1, now
        self.rules, self.dialect, self.options, self.now = rules, rules.dialect, rules.options, now
        self.events: list[ev.Event] = []
        self.closing: str | None = None
        self.closing_tokens = 0
        self.warnings: list[str] = []

    @property
    def history(self) -> History:
        return self.session.history

    @property
    def facts(self) -> ModelFacts:
        """The model's facts, with what its refusals have added."""
        facts = self.rules.facts
        return msgspec.structs.replace(facts, strict_roles=True) if self.session.limits.strict_roles else facts

    @property
    def spans(self) -> bool:
        return self.dialect.reply_spans_messages

    @property
    def log_to_quote(self) -> str:
        """The file that stubs point to. It is empty if they point to the recall tools."""
        return "" if self.options.recall_tools else self.rules.log_path

    @property
    def used(self) -> int:
        return self.session.tokens + self.closing_tokens + BRIDGE_TOKENS * self._opening_bridges()

    @property
    def predicted(self) -> int:
        return self.as_predicted(self.used)

    @property
    def capacity(self) -> int:
        return self.level(100)

    def as_predicted(self, tokens: int) -> int:
        return predicted(self.session.calibration, tokens)

    def level(self, percent: float) -> int:
        """The size at which the provider would count this much of the budget."""
        return estimate_within(self.session.calibration, int(self.session.budget * percent / 100))

    def share(self, percent: float) -> int:
        return int(self.capacity * percent / 100)

    def emit(self, *events: ev.Event) -> None:
        for event in events:
            apply(self.session, event, Sources(parser(self.dialect.name), self.rules.restore))
            self.events.append(event)

    def change(self) -> ev.Change:
        return ev.Change(self.session.revision, self.now, tuple(self.events))

    def result(self) -> Session:
        """The state once this draft is stored."""
        return self.session if self.events else self.base

    def trial(self) -> "Draft":
        """A copy to try things on."""
        copy = Draft(self.session, self.rules, self.now)
        copy.base, copy.events, copy.session.revision = self.base, list(self.events), self.session.revision
        copy.closing, copy.closing_tokens = self.closing, self.closing_tokens
        return copy

    def adopt(self, trial: "Draft") -> None:
        self.session, self.events = trial.session, trial.events

    def entry(self, item_id: int) -> Entry | None:
        if (index := self.history.index_of(item_id)) is not None:
            return self.history.entries[index]
        return next((entry for entry in self.history.preamble if entry.id == item_id), None)

    def is_unsent(self, entry: Entry) -> bool:
        """Whether the entry came with this very change, and no reply has followed it."""
        behind = takewhile(lambda each: each.id != entry.id, reversed(self.history.entries))
        return entry.id >= self.base.next_item and not any(each.is_reply for each in behind)

    def cost(self, items: tuple[Item, ...]) -> int:
        """With the bridges that may stand next to the message."""
        facts, kind = self.facts, items[0].kind
        bridges = (1 + items[0].verbatim) * (kind == "system" and self.dialect.roles_alternate)
        if facts.strict_roles and not items[0].verbatim:
            bridges = 2 if kind == "reasoning" and not self.spans else int(kind in ("user", "system"))
        elif facts.strict_roles:
            bridges = 2
        return BRIDGE_TOKENS * bridges + items_tokens(items, self.rules.count, lambda media: media_tokens(media, facts))

    def own(self, message: Json) -> ev.OwnMessage:
        raw = Raw(msgspec.json.encode(message))
        return ev.OwnMessage(self.session.next_own, raw, self.cost(self.dialect.parse(message)))

    def replace(self, entry_id: int, message: Json | None, form: Form, *, provisional: bool = False) -> None:
        if message is None:
            self.emit(ev.Removed((entry_id,)))
        else:
            own = self.own(message)
            self.emit(ev.Replaced(entry_id, own.message, own.tokens, form, provisional))

    def edit(self, entry: Entry, edits: Mapping[int, Edit], form: Form) -> None:
        """Edits parts of an entry. One that has lost words never counts as merely cleaned again."""
        form = entry.form if form == "cleaned" and not entry.is_intact else form
        self.replace(entry.id, self.dialect.edit(entry.decoded(), edits), form)

    def remove(self, entries: Iterable[Entry]) -> None:
        if ids := tuple(entry.id for entry in entries):
            self.emit(ev.Removed(ids))

    @contextmanager
    def reducing(self, strategy: str, reason: str, *, unsent: bool = False) -> Iterator[None]:
        """Logs whatever the block replaces or removes and, unless that was never sent, marks the rewrite."""
        first, before = len(self.events), self.predicted
        entries = () if unsent else list(self.history.entries)
        yield
        ids: list[int] = []
        for event in self.events[first:]:
            if isinstance(event, ev.Replaced | ev.Removed):
                ids += event.ids if isinstance(event, ev.Removed) else [event.id]
        if sources := ranges.of(ids):
            self.emit(ev.Reduced(strategy, reason, before, self.predicted, sources))
        if ids and not unsent:
            self.emit(ev.Rewritten(strategy, self.first_affected(set(ids), entries)))

    def first_affected(self, ids: Collection[int], entries: Sequence[Entry]) -> int:
        """The least item id at or behind the first of `ids` in `entries`; 0 if one of them stands before all these."""
        behind = [entry.id for entry in dropwhile(lambda entry: entry.id not in ids, entries)]
        if sum(each in ids for each in behind) < len(ids):
            return 0
        return min((each for each in behind if each > 0), default=self.session.next_item)

    def keep_head(
        self, ledger: Ledger, summaries: tuple[Summary, ...] | None = None, *, squeezed: bool | None = None
    ) -> None:
        """Changes what the head is written from, and leaves its messages as they are."""
        messages = tuple(ev.OwnMessage(entry.id, entry.raw, entry.tokens) for entry in self.history.head)
        squeezed = self.history.head_is_squeezed if squeezed is None else squeezed
        self.emit(ev.Headed(ledger, messages, summaries, squeezed))

    def render(self, closing: str | None, cut: int | None = None) -> Request:
        history = self.history
        entries = history.entries if cut is None else history.entries[:cut]
        options, frame = self.options, self.session.frame
        as_given = history.branch if options.passthrough else None
        may_mark = set(markers.KEYS).isdisjoint(self.session.limits.refused_fields)
        marking, is_summary = options.cache_markers if may_mark else "forward", cut is not None
        parts = Parts(frame, history.preamble, history.head, entries, closing, marking, as_given, is_summary)
        return self.dialect.render(parts, self.facts)

    def _opening_bridges(self) -> int:
        """Counts the bridges before the head, and before a reply that no user message precedes."""
        history = self.history
        if not (self.dialect.roles_alternate or self.facts.strict_roles):
            return 0
        before_head = bool(history.head and history.preamble) and history.preamble[-1].kind == "user"
        opening = chain(history.preamble, history.head, history.entries[:1])
        return before_head + any(entry.is_reply for entry in takewhile(lambda entry: entry.kind != "user", opening))
