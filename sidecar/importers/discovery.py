"""Finds logs: those in a folder or a database, and those that the known agents keep of a workspace."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sidecar.importers import opencode
from sidecar.importers.cursor import records_of
from sidecar.importers.gemini_cli import project_root
from sidecar.importers.records import BadFile, fields, label
from sidecar.importers.text import Bytes, Joined

_LOG_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.(?:gz|bz2|xz|zstd?))?$", re.IGNORECASE)
_DATABASE_NAME = "opencode*.db"
_OPENING_RECORDS = 100

OnFault = Callable[[str], None]
"""Is told of a database that cannot be read."""


class Log(NamedTuple):
    """One conversation on disk: a file, or a session in opencode's database."""

    file: str
    session_id: str | None = None

    def __str__(self) -> str:
        return f"{self.file} ({self.session_id})" if self.session_id else self.file

    def open(self) -> AbstractContextManager[Bytes]:
        path = Path(self.file)
        return closing(Joined(opencode.exported(path, self.session_id))) if self.session_id else path.open("rb")


class _Place(NamedTuple):
    """An agent's logs match `pattern` in the folder that `variable` names, or else in `folder` of the home."""

    variable: str
    folder: str
    pattern: str

    def paths(self, environment: Mapping[str, str]) -> list[Path]:
        home, given = Path(environment.get("HOME") or Path.home()), environment.get(self.variable)
        root = home / self.folder if not given else home / given[2:] if given.startswith("~/") else Path(given)
        return sorted(root.glob(self.pattern))


_PLACES = (
    _Place("CLAUDE_CONFIG_DIR", ".claude", "projects/*/*.jsonl"),
    _Place("CODEX_HOME", ".codex", "*sessions/**/rollout-*.jsonl*"),
    _Place("GEMINI_CLI_HOME", "", ".gemini/tmp/*/chats/session-*.json*"),
    _Place("XDG_DATA_HOME", ".local/share", f"opencode/{_DATABASE_NAME}"),
    _Place("PI_CODING_AGENT_DIR", ".pi/agent", "sessions/*/*.jsonl"),
    _Place("PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions", "*.jsonl"),
    _Place("QWEN_HOME", ".qwen", "projects/*/chats/*.jsonl"),
    _Place("QWEN_RUNTIME_DIR", ".qwen", "projects/*/chats/*.jsonl"),
)


def holds_many(path: Path) -> bool:
    return path.is_dir() or opencode.is_database(path)


def logs_in(path: Path, on_fault: OnFault) -> Iterator[Log]:
    """Yields a database's sessions, or a folder's JSON files at any depth, which need not all be conversations."""
    if not path.is_dir():
        yield from (log for log, _ in _sessions_in(path, on_fault))
        return
    for each in sorted(path.rglob("*")):
        if each.match(_DATABASE_NAME) and each.is_file():
            yield from logs_in(each, on_fault)
        elif _is_log(each):
            yield Log(str(each))


def of_workspace(workspace: Path, environment: Mapping[str, str], on_fault: OnFault) -> list[Log]:
    """Lists the logs of the agents that the user started in this folder, or in one inside it."""
    found: list[tuple[Log, str | None]] = []
    for path in dict.fromkeys(path for place in _PLACES for path in place.paths(environment)):
        if path.match(_DATABASE_NAME):
            found += _sessions_in(path, on_fault)
        elif _is_log(path):
            found.append((Log(str(path)), _started_in(path)))
    folder = workspace.resolve()
    return [log for log, started_in in found if started_in and _is_inside(Path(started_in), folder)]


def _is_log(path: Path) -> bool:
    return bool(_LOG_NAME.search(path.name)) and path.is_file()


def _is_inside(path: Path, folder: Path) -> bool:
    with suppress(OSError, ValueError, RuntimeError):
        return path.is_absolute() and path.resolve().is_relative_to(folder)
    return False


def _sessions_in(database: Path, on_fault: OnFault) -> list[tuple[Log, str | None]]:
    try:
        return [(Log(str(database), name), folder) for name, folder in opencode.sessions_in(database)]
    except BadFile as fault:
        on_fault(f"{database}: {fault}.")
        return []


def _started_in(path: Path) -> str | None:
    """Reads the folder from the log, since agents name their own folders lossily. A sub-agent's log has none."""
    with suppress(BadFile, OSError):
        for record in islice(records_of(path), _OPENING_RECORDS):
            about = fields(record.get("payload")) or record
            if record.get("isSidechain") or "subagent" in fields(about.get("source")):
                return None
            if "projectHash" in record:
                return None if record.get("kind") == "subagent" else project_root(path)
            if folder := label(about.get("cwd")):
                return folder
    return None
