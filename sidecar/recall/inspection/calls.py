"""A session's model calls, from a replay of its log, and what each would have been with nothing taken out."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.dialects.registry import dialect_named, parser
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.items import REPLY_KINDS, Entry
from sidecar.history.state import Frame, History, Session
from sidecar.storage.replay import Replayer
from sidecar.tokens.calibration import predicted
from sidecar_protocol.common import Model, Reported


class Call(NamedTuple):
    time: float
    model: Model
    usage: Reported
    is_estimated: bool


@dataclass
class Step:
    """One request by our own count. `shared` is how it starts like the last, and `removed` what we had taken out."""

    time: float
    model: Model
    tokens: int
    shared: int
    removed: int
    is_rewritten: bool
    is_managed: bool
    reply_tokens: int = 0
    usage: Reported | None = None


class Recorder:
    """Follows a log. A call is known by its reported usage, or else by its reply. Rewound calls were paid for too."""

    def __init__(self, session: Session, rewinds: Iterable[ev.Rewound]) -> None:
        self.session, self.steps, self.summaries = session, list[Step](), list[Call]()
        self._replayer, self._parse = Replayer(session, rewinds), parser(session.dialect)
        self._spans = dialect_named(session.dialect).reply_spans_messages
        self._ids, self._tokens_before = list[int](), [0]
        self._last: tuple[Frame | None, list[Entry]] = None, []
        self._is_rewritten = self._awaits_reply = self._is_in_reply = self._is_summary_billed = False

    def follow(self, change: ev.Change) -> None:
        self._is_summary_billed = False
        self._replayer.apply(change, edit=self._see)

    def _see(self, event: ev.Event, history: History) -> ev.Event:
        """Comes before the event is applied."""
        session, now, model = self.session, self.session.updated_at, self.session.profile.model
        match event:
            case ev.Appended():
                self._see_message(event, history)
            case ev.Billed(summary=True):
                self.summaries.append(Call(now, model, event.usage, False))
                self._is_summary_billed = True
            case ev.Billed():
                if not (self._is_in_reply and self.steps and self.steps[-1].usage is None):
                    self._begin_step(history, now)
                    self._awaits_reply = True
                self.steps[-1].usage = event.usage
            case ev.SummaryStored(pending=pending) if pending and not self._is_summary_billed:
                size, summary = predicted(session.calibration, session.tokens), pending.summary
                usage = Reported(size, cached=size * (summary.summarizer == "client"), output=summary.tokens)
                self.summaries.append(Call(now, model, usage, True))
            case ev.Rewritten():
                self._is_rewritten |= not event.is_hosts_own
            case ev.Forked():  # Its origin has paid for those.
                self.steps, self.summaries = [], []
        return event

    def _see_message(self, event: ev.Appended, history: History) -> None:
        was_in_reply, self._is_in_reply = self._is_in_reply, self._parse(event.message)[0].kind in REPLY_KINDS
        if self._is_in_reply:
            if not (self.steps and (self._awaits_reply or (was_in_reply and self._spans))):
                self._begin_step(history, event.written_at(self.session.updated_at))
            self._awaits_reply = False
            self.steps[-1].reply_tokens += event.tokens
            self.steps[-1].usage = (event.info and event.info.usage) or self.steps[-1].usage
        self._ids.append(event.id)
        self._tokens_before.append(self._tokens_before[-1] + event.tokens)

    def _begin_step(self, history: History, time: float) -> None:
        session, messages = self.session, history.messages
        (frame, earlier), self._last = self._last, (session.frame, messages)
        same = takewhile(lambda pair: pair[0].raw == pair[1].raw, zip(earlier, messages, strict=False))
        shared = session.tokens - history.tokens + sum(entry.tokens for entry, _ in same)
        removed = self._whole_tokens(history) - history.tokens if session.sent else 0
        scale = predicted(session.calibration, session.tokens) / max(session.tokens, 1)
        counts = (round(each * scale) for each in (session.tokens, shared * (frame == session.frame), removed))
        tokens, shared, removed = counts
        self.steps.append(Step(time, session.profile.model, tokens, shared, removed, self._is_rewritten, session.sent))
        self._is_rewritten = False

    def _whole_tokens(self, history: History) -> int:
        """Counts the originals that the agent itself has not given up."""
        held = ranges.without(history.branch, ranges.union(history.given_up, history.dropped))
        ids, sums = self._ids, self._tokens_before
        return sum(sums[bisect_right(ids, last)] - sums[bisect_left(ids, first)] for first, last in held)


def beside_unmanaged(steps: Iterable[Step]) -> Iterator[tuple[Call, Call]]:
    """Each call as it was, and with all that we had taken out put back.

    The unmanaged call hits the cache as well as the real one did or, where we rewrote that, as the last one before.
    """
    hit_rate, last_input, last_removed = 1.0, 0, 0
    for step in steps:
        likely_cached = round(min(step.shared, last_input) * hit_rate)
        usage = step.usage or Reported(step.tokens, likely_cached, output=step.reply_tokens)
        removed = round(step.removed * usage.input / max(step.tokens, 1))
        whole = max(usage.input + removed, 0)
        if step.is_rewritten:
            cached = max(usage.cached, round(hit_rate * (last_input + last_removed)))
        else:
            reach = min(usage.cached / last_input, 1) if last_input else 0
            hit_rate = reach if step.usage and last_input and step.shared else hit_rate
            cached = usage.cached + round(reach * last_removed)
        cached = min(max(cached, 0), whole)
        written = (whole - cached) * usage.cache_write // max(usage.input - usage.cached, 1)
        hour = written * usage.cache_write_hour // max(usage.cache_write, 1)
        unmanaged = replace(usage, input=whole, cached=cached, cache_write=written, cache_write_hour=hour)
        yield Call(step.time, step.model, usage, not step.usage), Call(step.time, step.model, unmanaged, True)
        last_input, last_removed = usage.input, removed
