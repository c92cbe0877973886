"""Notes: summaries written before their compaction, and the test of whether one still holds."""

from collections.abc import Iterable
from hashlib import blake2b

from sidecar.compaction.cut import Cut, through
from sidecar.draft import Draft
from sidecar.history import injected
from sidecar.history.items import Entry
from sidecar.history.state import History, Note


def fingerprint(history: History, covered: Iterable[Entry]) -> str:
    """Of the originals, so pruning leaves it alone, while an edit, a drop or a late result changes it."""
    originals = [(entry.id, entry.digest) for entry in covered if is_lasting(entry)]
    earlier = [(summary.id, summary.tokens) for summary in history.summaries]
    return blake2b(repr((originals, earlier, history.dropped)).encode(), digest_size=16).hexdigest()


def is_lasting(entry: Entry) -> bool:
    """Fillers and reminders come and go without changing what happened."""
    return entry.id > 0 and (entry.synthetic != injected.REMINDER or entry.kind not in ("user", "system"))


def valid_note(draft: Draft) -> tuple[Note, Cut] | None:
    """The session's note and the cut at its end, if it still describes the history."""
    note = draft.history.note
    cut = through(draft, note.last_entry) if note else None
    return (note, cut) if note and cut and fingerprint(draft.history, cut.covered) == note.fingerprint else None
