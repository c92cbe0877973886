"""`sidecar list`. It reads the files itself, which is quicker than starting a daemon or paging through it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path

import click
import msgspec

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar.cli.layout import Cell, Column
from sidecar.config.places import home
from sidecar.storage import listing
from sidecar.storage.folder import SessionFolder
from sidecar_protocol import SessionRow

_COLUMNS = (
    Column("SESSION"),
    Column("UPDATED"),
    Column("TURNS", numeric=True),
    Column("ITEMS", numeric=True),
    Column("FULL", numeric=True),
    Column("DISK", numeric=True),
    Column("TITLE", gives_way=True),
)
_DEEPEST_INDENT = 4


@click.command(
    "list", cls=terminal.Command, epilog=terminal.examples("sidecar list --workspace .", "sidecar list | cut -f1")
)
@click.option("--workspace", type=click.Path(path_type=Path), help="Only the sessions of this folder.")
@click.option("--subfolders", is_flag=True, help="With --workspace, also those of the folders inside it.")
@terminal.json_option
def list_sessions(workspace: Path | None, subfolders: bool, as_json: bool) -> None:
    """List the stored sessions, newest first, with sub-agents under their parent."""
    data = home()
    rows, unreadable = listing.stored_rows(data)
    for each in unreadable:
        terminal.warn(f"Session {each.session_id} cannot be read: {each.problem}")
    rows = viewing.in_workspace(rows, workspace)
    own = rows if subfolders else viewing.in_workspace(rows, workspace, subfolders=False)
    if more := len(rows) - len(own):  # Not by default, since a script may delete what is listed.
        terminal.note(f"--subfolders adds {terminal.counted(more, 'session')} of folders inside this one.")
    sized = [(depth, row, SessionFolder(data, row.session_id).disk_bytes()) for depth, row in _as_tree(own)]
    if as_json:
        terminal.print_json([msgspec.to_builtins(row) | {"diskBytes": size} for _, row, size in sized])
    elif own:
        layout.table(_COLUMNS, starmap(_cells, sized))
    elif not more:
        terminal.note("No sessions. `sidecar import FILE` brings one in.")


def _as_tree(rows: Sequence[SessionRow]) -> Iterator[tuple[int, SessionRow]]:
    """Each row once, with its depth. A host may name a parent that is gone, or parents that form a circle."""
    children = defaultdict(list)
    for row in rows:
        children[row.parent_id].append(row)
    waiting = {row.session_id for row in rows}
    roots = [row for row in rows if row.parent_id not in waiting]
    stack = [(0, row) for row in reversed([*roots, *rows])]
    while stack:
        depth, row = stack.pop()
        if row.session_id in waiting:
            waiting.remove(row.session_id)
            yield depth, row
            stack += ((depth + 1, child) for child in reversed(children[row.session_id]))


def _cells(depth: int, row: SessionRow, size: int) -> layout.Row:
    return (
        Cell(row.session_id, "cyan", prefix="  " * min(depth, _DEEPEST_INDENT)),
        phrases.moment(row.updated_at),
        row.turns,
        row.items,
        phrases.percent(row.usage.used, row.usage.size),
        phrases.size(size),
        row.title or "",
    )
