"""Lists the stored sessions and their forks. These reads take no lock and change nothing."""

import os
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.state import Session
from sidecar.pruning.excerpts import clip
from sidecar.storage import files
from sidecar.storage.folder import SessionFolder, stored_folders
from sidecar.storage.lines import UNREADABLE, Position, is_sealed, sealed
from sidecar.storage.loading import load, own_mirror
from sidecar.storage.reader import Damage, LogReader, ends_with
from sidecar.storage.recovery import Salvage
from sidecar.storage.replay import first_state
from sidecar.storage.snapshots import VERSION, Checkpoints, Snapshot
from sidecar.tokens.calibration import predicted
from sidecar_protocol.common import Usage
from sidecar_protocol.sessions import ListParams, ListResult, SessionRow, Unreadable

_PAGE = 200
PROMPT_CHARS = 80


class _SavedRow(Struct):
    position: Position
    row: SessionRow
    version: int = 0


_decode_row = msgspec.json.Decoder(_SavedRow).decode


def row_of(session: Session) -> SessionRow:
    profile, history = session.profile, session.history
    used = predicted(session.calibration, session.tokens)
    return SessionRow(
        session_id=session.id,
        dialect=session.dialect,
        model=profile.model,
        revision=session.revision,
        created_at=history.first_time or session.created_at,
        updated_at=history.last_time or session.updated_at,
        items=ranges.size(history.branch),
        turns=history.turns,
        compactions=history.compactions + history.agent_compactions,
        usage=Usage(used=used, size=session.budget, estimated=history.estimated),
        title=profile.title,
        workspace=profile.workspace,
        parent_id=profile.parent_id,
        forked_from=session.forked_from,
        agent=profile.agent,
        first_prompt=clip(history.first_prompt, PROMPT_CHARS) or None,
    )


def save_row(path: Path, state: Snapshot) -> None:
    files.replace_file(path, sealed(msgspec.json.encode(_SavedRow(state.position, row_of(state.session), VERSION))))


def stored_rows(home: Path, skip: Collection[str] = ()) -> tuple[list[SessionRow], list[Unreadable]]:
    """Reads the row of each stored session, newest first, and names those that cannot be read."""
    with files.refusing("list the sessions"):
        return rows_of([folder for folder in stored_folders(home) if folder.session_id not in skip])


def rows_of(folders: Sequence[SessionFolder]) -> tuple[list[SessionRow], list[Unreadable]]:
    rows, unreadable = [], []
    for folder in folders:
        try:
            if (saved := _saved_row(folder)) and ends_with(folder.log, saved.position):
                rows.append(saved.row)
            elif folder.exists():
                rows.append(_stored_row(folder))
        except (Refusal, OSError, ArithmeticError) as error:
            if folder.path.exists():
                unreadable.append(Unreadable(session_id=folder.session_id, problem=str(error)))
    return sorted(rows, key=_recency, reverse=True), unreadable


def workspace_test(*paths: str, subfolders: bool = False) -> Callable[[str | None], bool]:
    """Tells whether a session's workspace is one of these folders, by whatever path. With none, every one passes.

    With `subfolders`, so does a workspace inside one of them.
    """
    real = set(map(_real_path, paths))
    around = [folder for folder in map(Path, real) if subfolders and folder.is_absolute()]

    def passes(name: str) -> bool:
        return name in real or any(map(Path(name).is_relative_to, around))

    return cache(lambda name: not real or (name is not None and passes(_real_path(name))))


def _real_path(name: str) -> str:
    return os.path.realpath(name) if Path(name).is_absolute() and "\0" not in name else name


def forks_of(home: Path, session_id: str) -> list[str]:
    """Lists every other session that grew from the same first line, even if those in between are deleted."""
    with files.refusing("look for forks"):
        root = _root(SessionFolder(home, session_id))
        others = (folder for folder in stored_folders(home) if folder.session_id != session_id)
        return [folder.session_id for folder in others if root and _root(folder) == root]


def _stored_row(folder: SessionFolder) -> SessionRow:
    with LogReader(folder.log) as log:
        log.leave_out_torn_line()
        saved = _saved_row(folder)
        if saved and saved.position.end == log.end and log.holds(saved.position):
            return saved.row
        mirror = own_mirror(folder, log)
        try:
            return row_of(load(folder, log, mirror, Checkpoints(folder.checkpoints, read_only=True)).session)
        except Damage:
            salvage = Salvage(folder, log, mirror, reject=lambda _: None)
            deque(salvage.changes(), maxlen=0)
            return row_of(salvage.session)


def _saved_row(folder: SessionFolder) -> _SavedRow | None:
    try:
        with folder.row.open("rb", buffering=0) as file:
            data = file.read()
        saved = _decode_row(data)
    except (OSError, *UNREADABLE):
        return None
    is_current = saved.version == VERSION and saved.row.session_id == folder.session_id
    return saved if is_current and is_sealed(data) else None


def _root(folder: SessionFolder) -> tuple[str, float] | None:
    try:
        with LogReader(folder.log) as log:
            first = first_state(log)
    except (Refusal, OSError):
        return None
    return first.id, first.created_at


def page(home: Path, loaded: Mapping[str, SessionRow], params: ListParams) -> ListResult:
    """One page of the sessions, newest first. `loaded` has the rows of those that are newer in memory than on disk."""
    on_disk, unreadable = stored_rows(home, loaded)
    rows = [
        row
        for row in sorted([*loaded.values(), *on_disk], key=_recency, reverse=True)
        if params.workspace in (None, row.workspace) and params.parent_id in (None, row.parent_id)
    ]
    if params.cursor is not None:
        after = _position(params.cursor)
        rows = [row for row in rows if _recency(row) < after]
    cursor = "{!r} {}".format(*_recency(rows[_PAGE - 1])) if len(rows) > _PAGE else None
    return ListResult(tuple(rows[:_PAGE]), cursor, () if params.cursor else tuple(unreadable))


def _recency(row: SessionRow) -> tuple[float, str]:
    return row.updated_at, row.session_id


def _position(cursor: str) -> tuple[float, str]:
    updated_at, _, session_id = cursor.partition(" ")
    try:
        return float(updated_at), session_id
    except ValueError:
        raise Refusal("invalidParams", "That cursor did not come from session/list.", field="cursor") from None
