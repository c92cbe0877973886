"""`sidecar mcp`."""

import click

from sidecar.cli import terminal


@click.command(
    cls=terminal.Command,
    epilog=terminal.examples("claude mcp add recall -- sidecar mcp api", "sidecar mcp $(sidecar list | cut -f1)"),
)
@click.argument("session_ids", metavar="SESSION...", type=terminal.SESSION, nargs=-1, required=True)
def mcp(session_ids: tuple[str, ...]) -> None:
    """Serve the recall tools over standard input and output, so that an MCP agent can search and read sessions.

    The agent reaches only the sessions named here, and cannot change them.
    """
    terminal.require_extra("mcp")
    for session_id in session_ids:
        terminal.require_stored(session_id)

    from sidecar.cli.mcp_server import serve

    serve(list(dict.fromkeys(session_ids)))
