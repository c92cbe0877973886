"""`sidecar connect`, for its help. Without arguments, `main` goes straight to the forwarder."""

import click

from sidecar.cli.forwarder import forward
from sidecar.cli.group import examples


@click.command(epilog=examples("sidecar connect", "SIDECAR_HOME=~/trial sidecar connect"))
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Many LSP clients add it.
@click.option("--wait", is_flag=True, help="Start no daemon: wait until something else does.")
def connect(wait: bool) -> None:
    """Join an editor to the shared daemon, starting it if needed.

    Speaks LSP on standard input and output. Sessions opened through it take their settings and keys from its
    environment.
    """
    forward(wait=wait)
