"""What a launcher is given and what it returns."""

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

RECALL_URL_VARIABLE = "SIDECAR_RECALL_URL"
CANNOT_EXECUTE = 126  # The status of a shell.
MCP_NAME = "sidecar"
MCP_PROGRAM, MCP_ARGUMENTS = sys.executable, ("-P", "-m", "sidecar", "mcp")
ANTHROPIC_URL, OPENAI_URL = "https://api.anthropic.com", "https://api.openai.com/v1"
GOOGLE_URL = "https://generativelanguage.googleapis.com"

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


class Proxy(Protocol):
    """What launchers need of a running proxy."""

    @property
    def secret(self) -> str: ...
    def url(self, route: str) -> str: ...
    def url_without_secret(self, route: str) -> str: ...


@dataclass(frozen=True)
class Invocation:
    """The command as the user gave it. `upstream` is the value of --upstream."""

    program: str
    arguments: Sequence[str]
    environment: Mapping[str, str]
    cwd: Path
    upstream: str | None = None

    @property
    def home(self) -> Path:
        return Path(self.environment.get("USERPROFILE" if sys.platform == "win32" else "HOME") or Path.home())


@dataclass(frozen=True)
class Launch:
    """All of the agent's arguments, and the variables to add to its environment."""

    arguments: Sequence[str]
    environment: Mapping[str, str]


@dataclass(frozen=True)
class Plan:
    """What the proxy must serve, and how to start the agent once it does.

    `launch` also gets a private folder for files that last as long as the run. `notes` are for the user.
    """

    upstreams: Mapping[str, str]
    launch: Callable[[Proxy, Path], Launch]
    agent_window: int | None = None
    notes: Sequence[str] = ()
    hides_tools: bool = False
    """Whether the agent may have the recall tools without declaring them. Otherwise its requests show if it has."""


class CannotProxy(Exception):
    """The agent's requests cannot be led through the proxy. The message says why, and what to do."""


def anthropic_base(url: str) -> str:
    """Returns the URL as Anthropic's SDKs want it, without `/v1`."""
    return url.rstrip("/").removesuffix("/v1")


def google_base(url: str) -> str:
    """Returns the URL as Google's SDKs want it, without a version."""
    return re.sub(r"/v1(?:alpha|beta)?1?$", "", url.rstrip("/"))


def openai_base(url: str) -> str:
    """Returns the URL as OpenAI's SDKs want it: a bare host gets `/v1`."""
    url = url.rstrip("/")
    return url if urlsplit(url).path else f"{url}/v1"


def take_option(arguments: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """Returns the values of an option, in order, and the arguments without it."""
    values: list[str] = []
    rest: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if argument == "--":
            rest += [argument, *remaining]
        elif name in names and equals:
            values.append(value)
        elif argument in names and (following := next(remaining, None)) is not None:
            values.append(following)
        elif argument[:2] in names and argument[2:]:
            values.append(argument[2:])
        else:
            rest.append(argument)
    return values, rest


def last_option(arguments: Sequence[str], *names: str) -> str | None:
    return next(reversed(take_option(arguments, *names)[0]), None)


def system_folder(*, linux: str, macos: str, windows: str) -> Path:
    """Returns the folder in which an administrator keeps an agent's settings on this system."""
    return Path({"darwin": macos, "win32": windows}.get(sys.platform, linux))


def parse_settings(text: str, origin: object) -> dict[str, Any]:
    """Parses a JSON object that may have comments and trailing commas."""
    try:
        settings = json.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}")
    except ValueError as error:
        raise CannotProxy(f"{origin} is not valid JSON: {error}.") from None
    if not isinstance(settings, dict):
        raise CannotProxy(f"{origin} is not a JSON object.")
    return settings


def read_settings(path: Path) -> dict[str, Any]:
    """Reads a JSON file of settings. A missing one is empty."""
    return parse_settings(path.read_text("utf-8-sig", "replace"), path) if path.is_file() else {}


def settings_argument(value: str, cwd: Path) -> dict[str, Any]:
    """Reads an option's value that is either JSON or the path of a JSON file."""
    if value.lstrip().startswith("{"):
        return parse_settings(value, "An argument")
    if not (cwd / value).exists():
        raise CannotProxy(f"There is no file {value}.")
    return parse_settings((cwd / value).read_text("utf-8-sig", "replace"), value)


def write_settings(path: Path, settings: Mapping[str, Any]) -> str:
    path.write_text(json.dumps(settings))
    return str(path)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merges settings deeply. Lists are joined, and otherwise the later value wins."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = result.get(key)
            if isinstance(earlier, dict) and isinstance(value, dict):
                result[key] = merged(earlier, value)
            elif isinstance(earlier, list) and isinstance(value, list):
                result[key] = earlier + value
            else:
                result[key] = value
    return result
