"""`sidecar stop`."""

import click

from sidecar.cli.group import examples
from sidecar.config.places import home
from sidecar.process.address import DaemonError
from sidecar.process.lifecycle import stop_daemon


@click.command(epilog=examples("sidecar stop", "SIDECAR_HOME=~/trial sidecar stop"))
def stop() -> None:
    """Stop the shared daemon, and wait until it has gone.

    It finishes the changes under way and tells its clients. It is no error if none is running.
    """
    try:
        daemon = stop_daemon(home())
    except DaemonError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Stopped the daemon (process {daemon.pid})." if daemon else "No daemon is running.")
