"""`sidecar serve`."""

import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from sidecar.cli.group import examples
from sidecar.config.places import home
from sidecar.process.address import DaemonError, has_unix_sockets


@click.command(epilog=examples("sidecar serve", "sidecar serve --stdio"))
@click.option("--stdio", is_flag=True, help="Serve one client on standard input and output, and exit when it leaves.")
@click.option("--detach", is_flag=True, hidden=True)
def serve(stdio: bool, detach: bool) -> None:
    """Run the daemon in the foreground.

    It listens on a Unix socket, and there is one for each SIDECAR_HOME. Editors run `sidecar connect`, which starts it.
    """
    if stdio:
        serve_privately()
    if not has_unix_sockets():
        raise click.ClickException("This system has no Unix sockets. Use `sidecar serve --stdio`.")
    os.umask(0o077)
    if detach and os.fork():  # No longer a window's child, so it outlives an editor that ends its process tree.
        os._exit(0)
    try:
        _exit(_serve_shared(home(), detach))
    except (DaemonError, OSError) as error:
        raise click.ClickException(str(error)) from error


def serve_privately() -> NoReturn:
    from sidecar.rpc.link import stdio_link

    os.umask(0o077)
    with stdio_link() as link:  # Before the other imports, any of which might print.
        from sidecar.rpc.serve import serve_link

        status = serve_link(home(), link)
    _exit(status)


def _serve_shared(folder: Path, detached: bool) -> int:
    from sidecar.process.claim import AlreadyRunning, claim

    try:
        with claim(folder) as listening:  # Before the slow imports, which those who lose the race are spared.
            from sidecar.rpc.serve import serve_socket

            if detached:  # Its environment is one window's, and must not reach another.
                return serve_socket(folder, listening, {}, _close_stderr)
            notice = f"Listening on {listening.getsockname()}"
            return serve_socket(folder, listening, os.environ, lambda: click.echo(notice, err=True))
    except AlreadyRunning:
        if detached:
            return 0
        raise


def _close_stderr() -> None:
    """Tells the forwarder, which reads it for errors, that the start is over."""
    with Path(os.devnull).open("wb") as nothing:
        os.dup2(nothing.fileno(), 2)


def _exit(status: int) -> NoReturn:
    """All is on disk by now. An ordinary exit would wait for threads that may be stuck in a download or model call."""
    if sys.stderr:
        sys.stderr.flush()
    os._exit(status)
