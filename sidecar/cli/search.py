"""`sidecar search`."""

import click
import msgspec

from sidecar.cli import layout, terminal
from sidecar.cli.layout import Cell, Column
from sidecar_client import SessionBusy, StorageFailed, UnknownSession
from sidecar_protocol import Hit

_COLUMNS = Column("SESSION"), Column("ITEM", numeric=True), Column("KIND"), Column("TEXT", gives_way=True, wraps=True)


@click.command(
    cls=terminal.Command,
    epilog=terminal.examples("sidecar search INC-42", "sidecar search 'connection refused' api --limit 50"),
)
@click.argument("query")
@click.argument("session_ids", metavar="[SESSION]...", type=terminal.SESSION, nargs=-1)
@click.option("-n", "--limit", type=terminal.POSITIVE, default=10, show_default=True, help="Most hits in each session.")
@terminal.json_option
def search(query: str, session_ids: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search all that was ever said in these sessions, or in every session.

    QUERY is plain text. Exact matches come first, then the items that match its words best. With --json, only the
    items that hold all its words are listed.
    """
    found: list[tuple[str, Hit]] = []
    is_complete = True
    with terminal.connected() as client:
        names = list(dict.fromkeys(session_ids)) or [row.session_id for row in client.sessions()]
        with terminal.progress("Searching", len(names)) as done:
            for count, name in enumerate(names, 1):
                try:
                    hits = client.session(name).search(query, limit=limit, ranked=not as_json)
                    found += ((name, hit) for hit in hits)
                except (SessionBusy, StorageFailed, UnknownSession) as error:
                    terminal.warn(str(error))
                    is_complete = False
                done(count)
    if as_json:
        terminal.print_json([{"sessionId": name, **msgspec.to_builtins(hit)} for name, hit in found])
    elif found:
        layout.table(
            _COLUMNS,
            (
                (Cell(name, "cyan"), str(hit.item_id), hit.kind, Cell(hit.excerpt, marked=query.split()))
                for name, hit in found
            ),
        )
    elif is_complete:
        terminal.note("No item holds any of these words.")
    if not is_complete:
        raise click.exceptions.Exit(1)
