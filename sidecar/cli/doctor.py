"""`sidecar doctor`."""

import os

import click

from sidecar.cli import checks, layout, terminal
from sidecar.cli.layout import Cell, Column
from sidecar.config.places import home

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


@click.command(cls=terminal.Command, epilog=terminal.examples("sidecar doctor", "sidecar doctor --json"))
@terminal.json_option
def doctor(as_json: bool) -> None:
    """Check the install, the configuration, the daemon and every line of the stored sessions.

    It starts no daemon and repairs nothing. The status is 1 if there is a problem; warnings do not count.
    """
    findings = [
        *checks.install(),
        checks.search_engine(),
        checks.vocabulary(os.environ),
        *checks.configuration(os.environ),
        checks.daemon(home()),
        *checks.permissions(os.environ),
        *checks.sessions(home()),
    ]
    if as_json:
        terminal.print_json(findings)
    else:
        layout.table(
            (Column(""), Column(""), Column("", gives_way=True, wraps=True)),
            ((Cell(each.status, _STYLES[each.status]), each.check, each.detail) for each in findings),
        )
    if any(each.status == "problem" for each in findings):
        raise click.exceptions.Exit(1)
