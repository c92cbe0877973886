"""The commands that only show one session, and so need not be told which."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from sidecar.cli import terminal
from sidecar_protocol import SessionRow

_NUMBERS = re.compile(r"[0-9]+(-[0-9]*)?")

session_argument = click.argument("session_id", metavar="[SESSION]", type=terminal.SESSION, required=False)


class Command(terminal.Command):
    """Without SESSION it shows this folder's latest. A lone number that names no session is the next argument."""

    def run(self, ctx: click.Context) -> Any:
        _, *others = (each for each in self.params if isinstance(each, click.Argument))
        given = ctx.params["session_id"]
        if given and _NUMBERS.fullmatch(given) and not terminal.is_stored(given):
            for argument in others[:1]:
                if argument.name and ctx.params[argument.name] is None:
                    ctx.params[argument.name], given = argument.process_value(ctx, given), None
        ctx.params["session_id"] = given or latest()
        return super().run(ctx)


def latest() -> str:
    """Chooses this folder's latest session, and says which."""
    with terminal.connected() as client:
        row = _latest_in(Path.cwd(), list(client.sessions()))
    if row is None:
        raise terminal.Failure("This folder has no session. Name one from `sidecar list`, or run `sidecar import`.")
    terminal.note(terminal.one_line(f"Latest session here: {row.session_id} {row.title or row.first_prompt or ''}"))
    return row.session_id


def in_workspace(rows: Iterable[SessionRow], workspace: Path | None, *, subfolders: bool = True) -> list[SessionRow]:
    """Keeps the sessions of a folder and of those inside it, which is where `import` looks too."""
    from sidecar.storage import listing  # Late, since most commands do without storage.

    names = (str(workspace.absolute()), str(workspace)) if workspace else ()
    is_wanted = listing.workspace_test(*names, subfolders=subfolders)
    return [row for row in rows if is_wanted(row.workspace)]


def _latest_in(folder: Path, newest_first: Sequence[SessionRow]) -> SessionRow | None:
    """Looks in the folder, and else in the nearest workspace around it. It prefers an agent to its sub-agents."""
    if inside := in_workspace(newest_first, folder):
        return max(inside, key=lambda row: row.parent_id is None)

    def nearness(row: SessionRow) -> tuple[int, bool]:
        return len(Path(row.workspace or "").parts), row.parent_id is None

    around = (row for row in newest_first if not row.workspace or folder.is_relative_to(Path(row.workspace).resolve()))
    return max(around, key=nearness, default=None)
