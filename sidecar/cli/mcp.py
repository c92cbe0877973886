"""`sidecar mcp`: the recall tools of named sessions, of a workspace, or of the sessions of a `sidecar run`."""

import json
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from sidecar.agents.launch import RECALL_URL_VARIABLE
from sidecar.cli import terminal
from sidecar.cli.mcp_server import Json, serve
from sidecar_client import SidecarError
from sidecar_protocol.recall_tools import TOOLS, Tool

# A search first indexes what is left, which takes a while after a large import.
_TIMEOUT_S = 300


@click.command(
    cls=terminal.Command,
    epilog=terminal.examples("claude mcp add recall -- sidecar mcp api", "sidecar mcp --workspace ."),
)
@click.argument("session_ids", metavar="SESSION...", type=terminal.SESSION, nargs=-1)
@click.option("--workspace", type=click.Path(path_type=Path), help="Serve all sessions of this folder, later ones too.")
@click.option("--subfolders", is_flag=True, help="With --workspace, also serve those of the folders inside it.")
def mcp(session_ids: tuple[str, ...], workspace: Path | None, subfolders: bool) -> None:
    """Serve the recall tools over standard input and output, so that an MCP agent can search and read sessions.

    The agent reaches only the sessions named here, or those of the workspace, and cannot change them. They need not
    exist yet.
    `sidecar run` starts this by itself, with no names, for the sessions of that run.
    """
    if workspace and session_ids:
        raise click.UsageError("Give sessions or --workspace, not both.")
    if subfolders and not workspace:
        raise click.UsageError("--subfolders needs --workspace.")
    if workspace:
        from sidecar.cli import mcp_workspace  # Late, since an agent under `sidecar run` waits for this command.

        served = mcp_workspace.Workspace(str(workspace.absolute()), subfolders)
        serve(mcp_workspace.TOOLS, partial(mcp_workspace.call, served))
    elif names := list(dict.fromkeys(session_ids)):
        serve([_with_session_argument(tool, names) for tool in TOOLS], partial(_call_daemon, names))
    elif url := os.environ.get(RECALL_URL_VARIABLE):
        serve(TOOLS, partial(_call_proxy, url))
    else:
        raise click.UsageError("Missing argument 'SESSION...', or --workspace.")


def _with_session_argument(tool: Tool, session_ids: Sequence[str]) -> Tool:
    session = {"type": "string", "enum": list(session_ids), "description": "The stored conversation to look in."}
    schema = tool.schema | {
        "properties": tool.schema["properties"] | {"session": session},
        "required": tool.schema["required"] + ["session"] * (len(session_ids) > 1),
    }
    return Tool(tool.name, f"Works on a stored conversation, which need not be yours. {tool.description}", schema)


def _call_daemon(session_ids: Sequence[str], tool: str, arguments: Json, _meta: Json) -> tuple[str, bool]:
    """Connects anew for each call, so that an idle agent keeps no daemon alive and outlasts its restart."""
    session_id = arguments.pop("session", None) or (session_ids[0] if len(session_ids) == 1 else None)
    if session_id is None or session_id not in session_ids:
        return f"Set session to one of: {', '.join(session_ids)}.", True
    try:
        terminal.require_stored(session_id)
        with terminal.session_named(session_id) as session:
            answer = session.recall_call(tool, arguments)
    except (SidecarError, terminal.Failure) as error:
        return str(error), True
    return answer.text, answer.is_error


def _call_proxy(url: str, tool: str, arguments: Json, meta: Json) -> tuple[str, bool]:
    """Forwards the call to the run's proxy, which knows the session that made it."""
    from urllib import request

    body = json.dumps({"name": tool, "arguments": arguments, "meta": meta}).encode()
    direct = request.build_opener(request.ProxyHandler({}))  # The URL holds a secret: no HTTP_PROXY may see it.
    try:
        with direct.open(request.Request(url, body, {"content-type": "application/json"}), timeout=_TIMEOUT_S) as reply:
            answer = json.load(reply)
    except OSError as error:
        return f"The `sidecar run` that started this agent does not answer: {error}", True
    return answer["text"], answer["isError"]
