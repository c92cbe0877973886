"""`sidecar search`."""

from pathlib import Path
from typing import get_args

import click

from sidecar.cli import layout, phrases, terminal
from sidecar.cli.layout import Cell, Column
from sidecar.cli.times import MOMENT
from sidecar_protocol.reading import ItemKind, SessionHit

_COLUMNS = (
    Column("SESSION"),
    Column("ITEM", numeric=True),
    Column("KIND"),
    Column("DATE"),
    Column("TEXT", gives_way=True, wraps=True),
)
_EXAMPLES = terminal.examples(
    "sidecar search 'why did we drop redis' --workspace . --since 2w",
    "sidecar search retry --kind user --kind assistant",
    "sidecar search 'connection refused' api --limit 50",
)


@click.command(cls=terminal.Command, epilog=_EXAMPLES)
@click.argument("query")
@click.argument("session_ids", metavar="[SESSION]...", type=terminal.SESSION, nargs=-1)
@click.option(
    "--workspace", type=click.Path(path_type=Path), help="Only the sessions of this folder and its subfolders."
)
@click.option("--kind", "kinds", type=click.Choice(get_args(ItemKind)), multiple=True, help="Only these. Repeatable.")
@click.option("--since", type=MOMENT, help="Only from this date on, or younger than this: 2026-03-01, 12h, 3d, 2w.")
@click.option("--until", type=MOMENT, help="Only before this date, or older than this.")
@click.option("-n", "--limit", type=terminal.POSITIVE, default=10, show_default=True, help="Most hits.")
@click.option("--ranked", is_flag=True, help="With --json, the same hits as without it.")
@terminal.json_option
def search(
    query: str,
    session_ids: tuple[str, ...],
    workspace: Path | None,
    kinds: tuple[ItemKind, ...],
    since: float | None,
    until: float | None,
    limit: int,
    ranked: bool,
    as_json: bool,
) -> None:
    """Search all that was ever said in these sessions, or in every session.

    QUERY is plain text. Exact matches come first, then the items that match its words best, from whichever session.
    With --json alone, only the items that hold all its words are listed, session by session, up to the limit in each.
    """
    with terminal.connected() as client, terminal.progress("Searching"):
        result = client.search(
            query,
            session_ids=session_ids or None,
            workspace=workspace,
            subfolders=True,
            kinds=kinds or None,
            since=since,
            until=until,
            limit=limit,
            exact=as_json and not ranked,
        )
    for each in result.skipped:
        problem = each.problem if each.session_id in each.problem else f"{each.session_id}: {each.problem}"
        is_unknown = each.session_id in session_ids and not terminal.is_stored(each.session_id)
        terminal.warn(f"{problem} {terminal.advice(each.session_id)}" if is_unknown else problem)
    if as_json:
        terminal.print_json(result.hits)
    elif result.hits:
        layout.table(_COLUMNS, (_cells(hit, query) for hit in result.hits))
    elif not result.skipped:
        is_filtered = workspace or kinds or since or until
        terminal.note(f"No item {'that passes the filters ' if is_filtered else ''}holds any of these words.")
    if result.skipped:
        raise click.exceptions.Exit(1)


def _cells(hit: SessionHit, query: str) -> layout.Row:
    text = Cell(hit.excerpt, marked=query.split())
    return Cell(hit.session_id, "cyan"), str(hit.item_id), hit.kind, phrases.moment(hit.time), text
