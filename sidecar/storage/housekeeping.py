"""Decides when the derived files are worth writing again, so that a step never pays for the whole history."""

from sidecar.history import events as ev
from sidecar.storage import snapshots
from sidecar.storage.folder import SessionFolder
from sidecar.storage.lines import Position
from sidecar.storage.listing import save_row
from sidecar.storage.snapshots import Checkpoints, Snapshot

_SMALLEST_LAG = 256 << 10  # A few milliseconds to replay.
_EARLY_AFTER_REWRITE = 8  # Some hosts cause a rewrite at every step, so even these wait for a share of the lag.


class Housekeeper:
    """The mirror is written once the log has grown by the mirror's own size, which at most doubles the writing."""

    def __init__(self, folder: SessionFolder, state: Snapshot, *, is_mirrored: bool) -> None:
        self._folder = folder
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._end = self._mirror_end = self._checkpoint_end = state.position.end
        self._allowed_lag = max(_SMALLEST_LAG, snapshots.size_of(state.session))
        self._is_rewritten = False
        self._milestones: list[ev.Change] = []
        self._is_mirror_due = not is_mirrored
        self.is_mirrored = is_mirrored

    @property
    def has_work(self) -> bool:
        allowed = self._allowed_lag // (_EARLY_AFTER_REWRITE if self._is_rewritten else 1)
        return self._is_mirror_due or self._end - self._mirror_end > allowed

    def note(self, change: ev.Change, position: Position) -> None:
        kinds = set(map(type, change.events))
        self._end, self.is_mirrored = position.end, False
        self._is_rewritten |= ev.Rewritten in kinds
        if ev.Compacted in kinds or ev.Rewound in kinds:
            self._is_mirror_due = True
            self._milestones.append(change)

    def postpone(self) -> None:
        """Work that fails is tried again when it next falls due, not at every step."""
        self._mirror_end, self._is_mirror_due, self._is_rewritten = self._end, False, False

    def write(self, state: Snapshot) -> None:
        self._allowed_lag = max(_SMALLEST_LAG, snapshots.size_of(state.session))
        milestones, self._milestones = self._milestones, []
        is_due = any(snapshots.needs_checkpoint(change, self._checkpoints.newest()) for change in milestones)
        if is_due or snapshots.is_long_replay(self._end - self._checkpoint_end, state.session):
            self._checkpoints.save(state)
            self._checkpoint_end = self._end
        snapshots.write(self._folder.mirror, state)
        save_row(self._folder.row, state)
        self.is_mirrored = True
