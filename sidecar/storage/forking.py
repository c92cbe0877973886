"""Makes an independent session from a copy of the log."""

from sidecar.history import events as ev
from sidecar.history.state import Session
from sidecar.storage import files, snapshots
from sidecar.storage.folder import SessionFolder
from sidecar.storage.lines import Head, Position, encode_line
from sidecar.storage.listing import save_row
from sidecar.storage.reader import LogReader
from sidecar.storage.snapshots import Checkpoints, Snapshot


def first_change(origin: Session, then: Session, new_id: str, point: ev.Rewound | None, now: float) -> ev.Change:
    """Like a rewind, a fork goes back in the conversation and keeps the present settings."""
    events: tuple[ev.Event, ...] = (
        ev.Forked(new_id, origin.id, origin.next_item, origin.next_summary, origin.next_segment, origin.secrets),
        ev.Configured(origin.profile),
        ev.Framed(origin.frame),
        ev.Limited(origin.limits),
        ev.Calibrated(origin.calibration),
        *([point] if point and point.before_item is not None else []),
        *([ev.Rewritten("fork")] if then.binding != origin.binding else []),
        ev.SummaryStored(None),
    )
    return ev.Change(origin.revision + 1, now, events)


def write_fork(origin: SessionFolder, log: LogReader, through: Position, change: ev.Change, fork: Session) -> None:
    """Copies the log `through` one line and adds `change`, after which the state is `fork`."""
    folder = SessionFolder(origin.home, fork.id)
    head = Head.of(change, fork, through.head.revision)
    lead = b"" if log.read(through.end - 1, through.end) == b"\n" else b"\n"
    line = encode_line(head, change.events)
    with folder.building(inside=origin.path) as draft:
        with files.writing(draft / folder.log.name, durable=True) as add:
            for offset in range(0, through.end, files.BLOCK):
                add(log.read(offset, min(offset + files.BLOCK, through.end)))
            add(lead + line)
        state = Snapshot(fork, Position.of(through.log, through.end + len(lead), line, head))
        snapshots.write(draft / folder.mirror.name, state)
        save_row(draft / folder.row.name, state)
        Checkpoints(origin.checkpoints).share(draft / folder.checkpoints.name, through.head.revision)
