"""`sidecar report`: one page that loads nothing and runs nothing, whatever the session holds."""

import os
from pathlib import Path

import click

from sidecar.cli import terminal, viewing
from sidecar.cli.comparison import Comparison
from sidecar.storage.files import FILE_MODE
from sidecar_client import Client


@click.command(
    cls=viewing.Command, epilog=terminal.examples("sidecar report api", "sidecar report api -o /tmp/context.html")
)
@viewing.session_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, readable=False),
    help="Where to write it; - is standard output.  [default: SESSION.html]",
)
@terminal.json_option
def report(session_id: str, output: str | None, as_json: bool) -> None:
    """Write one HTML page that shows the context over time, and each compaction with its summary and sources.

    It prints the page's path. The page quotes the conversation, so read it before you share it.
    """
    if as_json and output == "-":
        raise click.UsageError("Give --json or --output -, not both.")
    terminal.require_extra("report")
    with terminal.connected() as client:
        if output == "-":
            terminal.print_utf8(_page(client, session_id))
            return
        path = Path(output or f"{session_id}.html")
        write_report(client, session_id, path)
    if as_json:
        terminal.print_json({"path": str(path)})
    else:
        terminal.say(str(path))


def write_report(client: Client, session_id: str, path: Path, comparison: Comparison | None = None) -> None:
    """Writes the page. A new file is as private as the session."""
    page = _page(client, session_id, comparison)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, FILE_MODE)) as file:
        file.write(page.encode())


def _page(client: Client, session_id: str, comparison: Comparison | None = None) -> str:
    with terminal.progress("Writing the report"):
        from sidecar.cli.report.page import render  # Late: matplotlib is an extra, and slow to import.

        return render(client, session_id, comparison)
