"""Finds logs: those in a folder, and those that the known agents keep of a workspace."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sidecar.importers.cursor import Cursor
from sidecar.importers.records import BadFile, fields, label
from sidecar.importers.text import Bytes, Text

_LOG_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.(?:gz|bz2|xz|zstd?))?$", re.IGNORECASE)
_OPENING_RECORDS = 100


class Log(NamedTuple):
    """One conversation on disk."""

    path: Path

    def open(self) -> AbstractContextManager[Bytes]:
        return self.path.open("rb")


class _Place(NamedTuple):
    """An agent's logs match `pattern` in the folder that `variable` names, or else in `folder` of the home."""

    variable: str
    folder: str
    pattern: str

    def root(self, environment: Mapping[str, str]) -> Path:
        home, given = Path(environment.get("HOME") or Path.home()), environment.get(self.variable)
        return home / self.folder if not given else home / given[2:] if given.startswith("~/") else Path(given)


_PLACES = (
    _Place("CLAUDE_CONFIG_DIR", ".claude", "projects/*/*.jsonl"),
    _Place("CODEX_HOME", ".codex", "*sessions/**/rollout-*.jsonl*"),
    _Place("PI_CODING_AGENT_DIR", ".pi/agent", "sessions/*/*.jsonl"),
    _Place("PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions", "*.jsonl"),
)


def in_folder(folder: Path) -> list[Log]:
    """Lists the JSON files at any depth, which need not all be conversations."""
    return [Log(path) for path in sorted(folder.rglob("*")) if _is_log(path)]


def of_workspace(workspace: Path, environment: Mapping[str, str]) -> list[Log]:
    """Lists the logs of the agents that were started in this folder, or in one inside it."""
    folder = workspace.resolve()

    def is_inside(started_in: str | None) -> bool:
        path = Path(started_in or "")
        with suppress(OSError, ValueError, RuntimeError):
            return path.is_absolute() and path.resolve().is_relative_to(folder)
        return False

    return list(dict.fromkeys(_logs_where(is_inside, environment)))


def _logs_where(is_wanted: Callable[[str | None], bool], environment: Mapping[str, str]) -> Iterator[Log]:
    for place in _PLACES:
        for path in sorted(place.root(environment).glob(place.pattern)):
            if _is_log(path) and is_wanted(_started_in(path)):
                yield Log(path)


def _is_log(path: Path) -> bool:
    return bool(_LOG_NAME.search(path.name)) and path.is_file()


def _started_in(path: Path) -> str | None:
    """Reads the folder from the log. The names that agents give their own folders are lossy, and change."""
    with suppress(BadFile, OSError), path.open("rb") as stream:
        cursor = Cursor(Text(stream, []))
        for _ in islice(iter(cursor.peek, ""), _OPENING_RECORDS):
            record = fields(cursor.value())
            if folder := label(record.get("cwd") or fields(record.get("payload")).get("cwd")):
                return folder
    return None
