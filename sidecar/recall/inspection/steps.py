"""The two events that record a reduction, in the one shape that the wire has for them."""

from msgspec.structs import replace

from sidecar.history.events import Change, Compacted, Event, Reduced
from sidecar_protocol.inspection import Reduction


def step_of(event: Event, change: Change, last_item: int) -> Reduction | None:
    if not isinstance(event, Reduced | Compacted):
        return None
    record = event if isinstance(event, Reduced) else event.record
    step = Reduction(
        change.revision,
        change.time,
        last_item,
        record.strategy,
        record.reason,
        record.before,
        record.after,
        record.source_ids,
    )
    if isinstance(event, Compacted):
        done = event.record
        return replace(step, trigger=done.trigger, summary=done.summary, segment=done.segment)
    return step
