"""A change in the making. Policies emit events into a draft; the daemon stores them, or throws the draft away."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain

import msgspec
from msgspec import Raw, Struct

from sidecar.dialects.interface import Dialect, Edit, Json, Parts, Request
from sidecar.dialects.media import media_tokens
from sidecar.dialects.models import ModelFacts
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.apply import Sources, apply
from sidecar.history.items import Entry, Form, Item
from sidecar.history.state import History, Session
from sidecar.tokens.calibration import estimate_within, predicted
from sidecar.tokens.cost import items_tokens
from sidecar.tokens.counter import Counter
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
    """Sizes are in our own count unless a name says otherwise; `predicted` turns them into the provider's."""

    def __init__(self, session: Session, rules: Rules, now: float) -> None:
        self.base = session
        self.session = session.copy()
        self.session.revision, self.session.updated_at = session.revision + 1, now
        self.rules, self.dialect, self.options, self.now = rules, rules.dialect, rules.options, now
        self.events: list[ev.Event] = []
        self.closing: str | None = None
        self.closing_tokens = 0
        self._last_read: tuple[Raw | None, tuple[Item, ...]] = None, ()

    @property
    def history(self) -> History:
        return self.session.history

    @property
    def spans(self) -> bool:
        return self.dialect.reply_spans_messages

    @property
    def used(self) -> int:
        return self.session.tokens + self.closing_tokens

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
            apply(self.session, event, Sources(self._items_of, self.rules.restore))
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
        newest_first = chain(reversed(self.history.entries), self.history.preamble)
        return next((entry for entry in newest_first if entry.id == item_id), None)

    def cost(self, items: tuple[Item, ...]) -> int:
        bridged = self.rules.facts.strict_roles and items[0].kind in ("user", "system")
        return BRIDGE_TOKENS * bridged + items_tokens(
            items, self.rules.count, partial(media_tokens, facts=self.rules.facts)
        )

    def read(self, raw: Raw, message: Json) -> tuple[Item, ...]:
        """Parses a message that is about to be emitted, so that applying its event need not parse it again."""
        self._last_read = raw, self.dialect.parse(message)
        return self._last_read[1]

    def own(self, message: Json) -> ev.OwnMessage:
        raw = Raw(msgspec.json.encode(message))
        return ev.OwnMessage(self.session.next_own, raw, self.cost(self.read(raw, message)))

    def replace(self, entry_id: int, message: Json | None, form: Form) -> None:
        if message is None:
            self.emit(ev.Removed((entry_id,)))
        else:
            own = self.own(message)
            self.emit(ev.Replaced(entry_id, own.message, own.tokens, form))

    def edit(self, entry: Entry, edits: Mapping[int, Edit], form: Form) -> None:
        """An entry that has lost words never counts as merely cleaned again."""
        form = entry.form if form == "cleaned" and not entry.is_intact else form
        self.replace(entry.id, self.dialect.edit(msgspec.json.decode(entry.raw), edits), form)

    def remove(self, entries: Iterable[Entry]) -> None:
        if ids := tuple(entry.id for entry in entries):
            self.emit(ev.Removed(ids))

    @contextmanager
    def reducing(self, strategy: str, reason: str, *, unsent: bool = False) -> Iterator[None]:
        """Logs whatever the block replaces or removes and, unless that was never sent, marks the rewrite."""
        first, before = len(self.events), self.predicted
        yield
        ids: list[int] = []
        for event in self.events[first:]:
            if isinstance(event, ev.Replaced | ev.Removed):
                ids += event.ids if isinstance(event, ev.Removed) else [event.id]
        if sources := ranges.of(ids):
            self.emit(ev.Reduced(strategy, reason, before, self.predicted, sources))
        if ids and not unsent:
            self.emit(ev.Rewritten(strategy, max(min(ids), 0)))

    def render(self, closing: str | None, cut: int | None = None) -> Request:
        history = self.history
        entries = history.entries if cut is None else history.entries[:cut]
        parts = Parts(self.session.frame, history.preamble, history.head, entries, closing, self.options.cache_markers)
        return self.dialect.render(parts, self.rules.facts)

    def _items_of(self, raw: Raw) -> tuple[Item, ...]:
        return self._last_read[1] if raw is self._last_read[0] else self.read(raw, msgspec.json.decode(raw))
