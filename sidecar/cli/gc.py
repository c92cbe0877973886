"""`sidecar gc`."""

from contextlib import suppress
from typing import Literal

import click
from msgspec import Struct

from sidecar.cli import layout, phrases, terminal
from sidecar.cli.layout import Cell, Column
from sidecar.cli.times import MOMENT
from sidecar.config.places import home
from sidecar.errors import Refusal
from sidecar.storage import upkeep
from sidecar.storage.folder import SessionFolder, stored_folders
from sidecar_client import SidecarError

_COLUMNS = Column("SESSION"), Column("CHANGED"), Column("REMOVES"), Column("FREES", numeric=True)
_EXAMPLES = terminal.examples("sidecar gc", "sidecar gc --idle 0h", "sidecar gc --delete-older-than 90d --dry-run")


class _Removal(Struct, frozen=True, rename="camel"):
    session_id: str
    changed_at: float
    removes: Literal["derived files", "session"]
    bytes: int


@click.command(cls=terminal.Command, epilog=_EXAMPLES)
@click.option("--idle", type=MOMENT, default="7d", show_default=True, help="Clean sessions unchanged for this long.")
@click.option("--delete-older-than", type=MOMENT, help="Delete sessions unchanged for this long, or since this date.")
@click.option("--dry-run", is_flag=True, help="Show what would be removed, and remove nothing.")
@click.option("-y", "--yes", is_flag=True, help="Delete without asking.")
@terminal.json_option
def gc(idle: float, delete_older_than: float | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Free disk space: remove the files of idle sessions that are rebuilt from the log when they are next needed.

    No conversation is lost unless you give --delete-older-than. A session that is open is left alone.
    """
    changed = _last_changes()
    old = {
        folder: moment
        for folder, moment in changed.items()
        if delete_older_than is not None and moment < delete_older_than and not upkeep.is_open(folder)
    }
    if old and not (dry_run or yes):
        terminal.note(" ".join(folder.session_id for folder in old))
        click.confirm(f"Delete {terminal.counted(len(old), 'session')} for good?", abort=True, err=True)
    problems: list[str] = []
    unused = {folder: moment for folder, moment in changed.items() if moment < idle and folder not in old}
    removals = [*_delete(old, dry_run, problems), *_clean(unused, dry_run, problems)]
    for problem in problems:
        terminal.warn(problem)
    _report(removals, dry_run, as_json)
    if problems:
        raise click.exceptions.Exit(1)


def _last_changes() -> dict[SessionFolder, float]:
    changed = {}
    for folder in stored_folders(home()):
        with suppress(FileNotFoundError, NotADirectoryError):
            changed[folder] = upkeep.last_change(folder)
    return changed


def _delete(sessions: dict[SessionFolder, float], dry_run: bool, problems: list[str]) -> list[_Removal]:
    """Deletes through the daemon, so that open windows hear of it. A session used since the question stays."""
    planned = {each: _Removal(each.session_id, at, "session", each.disk_bytes()) for each, at in sessions.items()}
    if dry_run or not planned:
        return list(planned.values())
    done = []
    with terminal.connected() as client:
        for folder, removal in planned.items():
            try:
                if upkeep.last_change(folder) == removal.changed_at and not upkeep.is_open(folder):
                    client.session(folder.session_id).delete()
                    done.append(removal)
            except (SidecarError, OSError) as error:
                problems.append(str(error))
    return done


def _clean(sessions: dict[SessionFolder, float], dry_run: bool, problems: list[str]) -> list[_Removal]:
    removals = []
    with terminal.progress("Checking the logs", len(sessions)) as done:
        for count, (folder, moment) in enumerate(sessions.items(), 1):
            try:
                if size := upkeep.drop_spare_files(folder, dry_run=dry_run):
                    removals.append(_Removal(folder.session_id, moment, "derived files", size))
            except Refusal as refusal:
                if refusal.data.reason != "sessionBusy":
                    problems.append(f"Session {folder.session_id} is left as it is. {refusal}")
            done(count)
    return removals


def _report(removals: list[_Removal], dry_run: bool, as_json: bool) -> None:
    if as_json:
        terminal.print_json(removals)
        return
    rows = (
        (Cell(each.session_id, "cyan"), phrases.moment(each.changed_at), each.removes, phrases.size(each.bytes))
        for each in removals
    )
    layout.table(_COLUMNS, rows)
    total = phrases.size(sum(each.bytes for each in removals))
    nothing = "Nothing to remove. Sessions that are open, or changed more recently than --idle, are left alone."
    terminal.note(f"{'Would free' if dry_run else 'Freed'} {total}." if removals else nothing)
