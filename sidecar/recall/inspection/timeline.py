"""The request over the life of the current branch, from a replay of the log."""

from sidecar.dialects.registry import parser
from sidecar.draft import Draft, Rules
from sidecar.engine.request_stats import tokens_by_kind
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.apply import Sources, apply
from sidecar.history.state import Session
from sidecar.recall.inspection.lineage import Lineage, changes_until, moments, step_of
from sidecar.recall.transcript import position
from sidecar.storage.files import refusing
from sidecar.storage.store import Store
from sidecar_protocol.inspection import Reduction, Sample, TimelineResult

EVEN_SAMPLES = 600  # Over the whole branch: about one for each pixel of a plot.
PAGE_WEIGHT = 2_000_000  # Roughly in bytes.
_ROW_WEIGHT = 250


@refusing("read the timeline")
def page(store: Store, session: Session, rules: Rules, cursor: str | None) -> TimelineResult:
    """Replays one page of the timeline. The cursor is the last page's final revision; revision 1 only creates."""
    after = 1 if cursor is None else position(cursor)
    lineage = Lineage(changes_until(store, session, after))
    stride = ranges.size(session.history.branch) // EVEN_SAMPLES + 1
    recorder = _Recorder(store.state_at(after), rules, stride)
    for change in changes_until(store, session, after):
        if recorder.weight >= PAGE_WEIGHT:
            return TimelineResult(tuple(recorder.samples), tuple(recorder.steps), str(after))
        recorder.replay(change, lineage)
        after = change.revision
    recorder.sample()
    return TimelineResult(tuple(recorder.samples), tuple(recorder.steps))


class _Recorder:
    """Applies every change, since settings outlive a rewind, and records those of the lineage."""

    def __init__(self, session: Session, rules: Rules, stride: int) -> None:
        self.samples: list[Sample] = []
        self.steps: list[Reduction] = []
        self.weight = 0
        self._session, self._rules, self._stride = session, rules, stride
        self._sources = Sources(parser(session.dialect), rules.restore)
        self._unsampled_items = 0
        self._is_shrinking = False

    def replay(self, change: ev.Change, lineage: Lineage) -> None:
        self._session.revision, self._session.updated_at = change.revision, change.time
        for moment, event in moments(change):
            if isinstance(event, ev.Appended):
                self._sample_if_due()
            if lineage.holds(moment):
                self._record(event, change, arriving=moment.item)
            apply(self._session, event, self._sources)
        self._sample_if_due()

    def sample(self) -> None:
        session = self._session
        by_kind = tokens_by_kind(Draft(session, self._rules, session.updated_at))
        sample = Sample(session.revision, session.updated_at, self._last_item, session.budget, by_kind)
        last = self.samples[-1] if self.samples else None
        if not last or (last.last_item, last.size, last.by_kind) != (sample.last_item, sample.size, by_kind):
            self.samples.append(sample)
            self.weight += _ROW_WEIGHT
        self._unsampled_items = 0

    @property
    def _last_item(self) -> int:
        branch = self._session.history.branch
        return branch[-1][1] if branch else 0

    def _record(self, event: ev.Event, change: ev.Change, arriving: int) -> None:
        """Comes before the event is applied."""
        if isinstance(event, ev.Appended):
            self._unsampled_items += 1
        elif _shrinks(event, arriving) and not self._is_shrinking:
            self.sample()
            self._is_shrinking = True
        if step := step_of(event, change, self._last_item):
            self.steps.append(step)
            self.weight += _ROW_WEIGHT + (2 * len(step.summary.text) if step.summary else 0)

    def _sample_if_due(self) -> None:
        if self._is_shrinking or self._unsampled_items >= self._stride:
            self.sample()
            self._is_shrinking = False


def _shrinks(event: ev.Event, arriving: int) -> bool:
    """A message that is cut as it arrives was never in a request at its full size."""
    match event:
        case ev.Replaced():
            return event.id != arriving
        case ev.Removed():
            return event.ids != (arriving,)
    return isinstance(event, ev.Compacted)
