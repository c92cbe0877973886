"""Finds a branch's compactions in its log: ours and the agent's own, each with its time and sizes."""

from dataclasses import dataclass

from msgspec.structs import replace

from sidecar.dialects.registry import parser
from sidecar.history import events
from sidecar.history.events import Appended, Change, Compacted, Reduced, Rewound
from sidecar.history.items import REPLY_KINDS
from sidecar.history.state import Session
from sidecar.recall.inspection.lineage import Lineage, changes_until, moments
from sidecar.storage.store import Store
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.compactions import Trigger
from sidecar_protocol.overview import CompactionRow


@dataclass
class Compaction:
    """A row, and the points in the log that have the requests before and after it."""

    row: CompactionRow
    before: Rewound
    after: Rewound


def find(store: Store, session: Session) -> list[Compaction]:
    """Finds our compactions and the agent's. An imported one lasts until the next reply, which tells its size."""
    lineage, found = Lineage(changes_until(store, session, 0)), list[Compaction]()
    told, reported, awaits_reply, parse = MessageInfo(), 0, False, parser(session.dialect)
    for change in changes_until(store, session, 0):
        start, end = Rewound(change.revision - 1), Rewound(change.revision)
        for moment, event in moments(change):
            if not lineage.holds(moment):
                continue
            number = len(found) + 1
            match event:
                case Compacted():
                    found.append(Compaction(_our_row(number, change, event), start, end))
                    awaits_reply = False
                case Reduced(strategy=events.RESTART) if moment.item and told.restart:
                    row = _agents_row(number, change, event)
                    trigger: Trigger = "manual" if told.restart.manual else "automatic"
                    before = told.restart.tokens or reported or row.before
                    row = replace(row, time=told.time or row.time, trigger=trigger, before=before)
                    found.append(Compaction(row, Rewound(change.revision, moment.item), end))
                    reported, awaits_reply = 0, True
                case Reduced(strategy=events.RESTART):
                    added = sum(each.tokens for each in change.events if isinstance(each, Appended))
                    row = replace(_agents_row(number, change, event), after=event.after + added)
                    found.append(Compaction(row, start, end))
                case Appended():
                    told = event.info or MessageInfo()
                    if told.usage and not reported and found and found[-1].before.before_item:
                        found[-1].row = replace(found[-1].row, after=told.usage.input)
                    reported = told.usage.input if told.usage else reported
                    if awaits_reply:
                        awaits_reply = not (told.restart or parse(event.message)[0].kind in REPLY_KINDS)
                        found[-1].after = end if awaits_reply else Rewound(change.revision, event.id)
    return found


def _our_row(number: int, change: Change, event: Compacted) -> CompactionRow:
    done = event.record
    summarizer = done.summary.summarizer if done.summary else "none"
    step = done.trigger, done.reason, summarizer, done.before, done.after, done.source_ids
    return CompactionRow(number, change.revision, change.time, *step, segment=done.segment)


def _agents_row(number: int, change: Change, event: Reduced) -> CompactionRow:
    step = event.reason, "agent", event.before, event.after, event.source_ids
    return CompactionRow(number, change.revision, change.time, "automatic", *step, by_agent=True)
