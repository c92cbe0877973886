"""What clients are told of a stored change."""

from collections.abc import Iterator

from msgspec.structs import replace

from sidecar.compaction.compacting import Cause
from sidecar.draft import Draft
from sidecar.engine.request_stats import usage_of
from sidecar.history import events as ev
from sidecar.sessions.summary_jobs import Job
from sidecar_protocol.compactions import Compaction, CompactionStatus
from sidecar_protocol.notifications import ChangedNotice, ChangeKind, UsageNotice

# Where one change has several of these, the first names it.
_KINDS: dict[type[ev.Event], ChangeKind] = {
    ev.Rewound: "rewind",
    ev.Retracted: "rewind",
    ev.Appended: "append",
    ev.Pinned: "pin",
    ev.Configured: "configure",
    ev.Rewritten: "rewrite",
}


def usage(draft: Draft, running: Job | None, warning: str | None) -> UsageNotice:
    now, compacting = usage_of(draft), running.status if running else None
    return UsageNotice(
        draft.session.id, now.used, now.size, now.estimated, draft.result().revision, compacting, warning
    )


def changed(draft: Draft) -> ChangedNotice | None:
    types = {type(event) for event in draft.events}
    kind = next((kind for event_type, kind in _KINDS.items() if event_type in types), None)
    from_item = None
    if dropped := [event.ids[0] for event in draft.events if isinstance(event, ev.Removed) and event.by_host]:
        kind, from_item = "drop", min(dropped)
    elif kind == "rewind":
        kind = "edit" if ev.Appended in types else kind
        from_item = draft.base.history.first_difference(draft.history) or draft.session.next_item
    elif kind == "append":
        from_item = draft.base.next_item
    return kind and ChangedNotice(draft.session.id, draft.session.revision, kind, from_item)


def compactions(draft: Draft, announced: str | None) -> Iterator[Compaction]:
    """The records of a draft's compactions, each as `in_progress` first, unless it is the one already `announced`."""
    for index, event in enumerate(draft.events):
        if isinstance(event, ev.Compacted):
            record = event.record
            if record.compaction_id != announced:
                yield _unfinished(record, "in_progress")
            yield record
        elif isinstance(event, ev.Attempted):
            yield event.record
        elif isinstance(event, ev.Reduced) and event.strategy == "trim":
            cause = Cause("overflow", event.reason, f"r{draft.session.revision}.{index}")
            record = cause.record(draft, "completed", event.strategy, event.source_ids)
            record = replace(record, before=event.before, after=event.after, revision=draft.session.revision)
            yield from (_unfinished(record, "in_progress"), record)


def lost_compactions(draft: Draft, reason: str) -> list[Compaction]:
    """The compactions of a draft that could not be stored, as failures."""
    records = (event.record for event in draft.events if isinstance(event, ev.Compacted))
    return [replace(_unfinished(record, "failed"), reason=reason) for record in records]


def _unfinished(record: Compaction, status: CompactionStatus) -> Compaction:
    return replace(record, status=status, after=record.before, summary=None, segment=None, revision=None)
