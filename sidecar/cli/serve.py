"""`sidecar serve`."""

import os
from typing import NoReturn

import click

from sidecar.cli.group import examples
from sidecar.config.places import home
from sidecar.process.address import DaemonError
from sidecar.process.lifecycle import AlreadyRunning, claim, exit_now, keep_files_private
from sidecar.process.stdio import close_stderr, stdio_socket


@click.command(epilog=examples("sidecar serve", "sidecar serve --stdio"))
@click.option("--stdio", is_flag=True, help="Serve one client on standard input and output, and exit when it leaves.")
@click.option("--detach", is_flag=True, hidden=True)
def serve(stdio: bool, detach: bool) -> None:
    """Run the daemon in the foreground.

    There is one for each SIDECAR_HOME, and only you can reach it. Editors run `sidecar connect`, which starts it.
    """
    if stdio:
        _serve_privately()
    try:
        exit_now(_serve_shared(detach))
    except (DaemonError, OSError) as error:
        if not (detach and isinstance(error, AlreadyRunning)):  # Another forwarder's daemon serves as well.
            raise click.ClickException(str(error)) from error


def _serve_privately() -> NoReturn:
    keep_files_private()
    with stdio_socket() as client:  # Before the other imports, any of which might print.
        from sidecar.rpc.server import serve_private

        status = serve_private(home(), client)
    exit_now(status)


def _serve_shared(detach: bool) -> int:
    with claim(home(), detach=detach) as claimed:  # Before the slow imports, which the losers of a race are spared.
        from sidecar.rpc.server import serve_shared

        if detach:  # Its environment is one editor's, and must not reach another.
            return serve_shared(claimed, {}, close_stderr)
        notice = f"Listening on {claimed.info.socket}"
        return serve_shared(claimed, os.environ, lambda: click.echo(notice, err=True))
