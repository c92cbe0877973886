"""The recall tools over all the sessions of a workspace: one search finds the session, and the others read in it."""

from typing import Annotated, NamedTuple

import msgspec

from sidecar.cli import phrases, terminal
from sidecar.cli.mcp_server import Json
from sidecar.config.places import home
from sidecar.errors import Refusal
from sidecar.recall.markdown import inline
from sidecar.storage import listing
from sidecar.storage.folder import SessionFolder
from sidecar_client import SidecarError
from sidecar_protocol import recall_tools
from sidecar_protocol.common import Positive
from sidecar_protocol.reading import SessionHit, SessionSearchParams, SessionSearchResult
from sidecar_protocol.recall_tools import READ_TOOL, SEARCH_TOOL, Tool

_MOST_HITS = 20  # Of about 800 characters each.
_TITLE_CHARS = 60
_SEARCH = (
    "Search all the stored conversations about this project, to find what was decided or tried before. Returns the "
    f"best passages, each with its date, and its session and item for {READ_TOOL}."
)


class Workspace(NamedTuple):
    """What is served. The folders inside count only on request: they may be other projects."""

    folder: str
    subfolders: bool


class _Search(msgspec.Struct, forbid_unknown_fields=True):
    query: Annotated[str, msgspec.Meta(pattern=r"\S")]
    limit: Positive | None = None


def _for_workspace(tool: Tool) -> Tool:
    is_search = tool.name == SEARCH_TOOL
    about = "Only this conversation. Default: all." if is_search else f"The conversation, as {SEARCH_TOOL} names it."
    schema = tool.schema | {
        "properties": tool.schema["properties"] | {"session": {"type": "string", "description": about}},
        "required": tool.schema["required"] + ["session"] * (not is_search),
    }
    return Tool(tool.name, _SEARCH if is_search else f"Works on a stored conversation. {tool.description}", schema)


TOOLS = [_for_workspace(tool) for tool in recall_tools.TOOLS]


def call(workspace: Workspace, tool: str, arguments: Json, _meta: Json) -> tuple[str, bool]:
    session_id = arguments.pop("session", None)
    try:
        if tool == SEARCH_TOOL and not session_id:
            return _search(workspace, msgspec.convert(arguments, _Search, strict=False)), False
        if not _is_in(workspace, session_id):
            return f"Set session to one that {SEARCH_TOOL} has named.", True
        with terminal.session_named(session_id) as session:
            answer = session.recall_call(tool, arguments)
    except msgspec.ValidationError as error:
        return f"Call {tool} with query (string) and limit (integer, optional). Yours were not valid: {error}.", True
    except (SidecarError, Refusal) as error:
        return str(error), True
    return answer.text, answer.is_error


def _is_in(workspace: Workspace, session_id: object) -> bool:
    rows, _ = listing.rows_of([SessionFolder(home(), session_id)] if isinstance(session_id, str) else [])
    is_served = listing.workspace_test(workspace.folder, subfolders=workspace.subfolders)
    return any(is_served(row.workspace) for row in rows)


def _search(workspace: Workspace, asked: _Search) -> str:
    limit = min(asked.limit or 5, _MOST_HITS)
    params = SessionSearchParams(
        asked.query, workspace=workspace.folder, subfolders=workspace.subfolders, limit=limit, for_agent=True
    )
    with terminal.connected() as client:
        result = client.request("session/search", params)
    assert isinstance(result, SessionSearchResult)
    lead = f"Best first. {READ_TOOL} shows an item in full." if result.hits else "No item holds any of these words."
    skipped = [f"{terminal.counted(len(result.skipped), 'session')} could not be searched."] if result.skipped else []
    return "\n\n".join([lead, *map(_quote, result.hits), *skipped])


def _quote(hit: SessionHit) -> str:
    """One line, so that no text can pass for another hit."""
    title = f" {inline(hit.title, _TITLE_CHARS)}" if hit.title else ""
    place = f"session {hit.session_id}{title}, item {hit.item_id} ({hit.kind}, {phrases.moment(hit.time)})"
    return " ".join(f"- {place}: {hit.excerpt}".split())
