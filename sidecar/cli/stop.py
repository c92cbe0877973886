"""`sidecar stop`."""

import os
import signal
import time
from contextlib import suppress

import click

from sidecar.cli.group import examples
from sidecar.config.places import home
from sidecar.process.address import running

_TIMEOUT_S = 60


@click.command(epilog=examples("sidecar stop", "SIDECAR_HOME=~/trial sidecar stop"))
def stop() -> None:
    """Stop the shared daemon, and wait until it has gone.

    It finishes the changes under way and tells its windows. It is no error if none is running.
    """
    folder = home()
    daemon = running(folder)
    if daemon is None:
        click.echo("No daemon is running.")
        return
    with suppress(ProcessLookupError):
        os.kill(daemon.pid, signal.SIGTERM)
    deadline = time.monotonic() + _TIMEOUT_S
    while running(folder) == daemon:
        if time.monotonic() > deadline:
            raise click.ClickException(
                f"The daemon is still running after {_TIMEOUT_S} s. "
                f"`kill -9 {daemon.pid}` ends it, and loses nothing that it acknowledged."
            )
        time.sleep(0.02)
    click.echo(f"Stopped the daemon (process {daemon.pid}).")
