"""Claude Code. Its settings files outrank the environment, so the base URL goes into a `--settings` file as well."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

from sidecar.agents.launch import (
    ANTHROPIC_URL,
    MCP_ARGUMENTS,
    MCP_NAME,
    MCP_PROGRAM,
    CannotProxy,
    Invocation,
    Launch,
    Plan,
    Proxy,
    anthropic_base,
    last_option,
    merged,
    read_settings,
    settings_argument,
    system_folder,
    take_option,
    write_settings,
)

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_MANAGED = system_folder(
    linux="/etc/claude-code", macos="/Library/Application Support/ClaudeCode", windows=r"C:\Program Files\ClaudeCode"
)
# These models have their long window only with the suffix [1m].
_SHORT_UNLESS_ASKED, _SHORT_WINDOW = re.compile(r"claude-(?:opus|sonnet)-4-[0-6](?:-\d+)?"), 200_000


def plan(invocation: Invocation) -> Plan:
    values, arguments = take_option(invocation.arguments, "--settings")
    given = settings_argument(values[-1], invocation.cwd) if values else {}
    settings = _settings(invocation, given)
    variables = settings["env"]
    if cloud := next((name for name in _CLOUDS if _is_on(variables.get(name))), None):
        raise CannotProxy(f"{cloud} is set, and the proxy does not speak that API.")
    upstream = anthropic_base(invocation.upstream or "") or variables.get(_BASE_URL) or ANTHROPIC_URL

    def launch(proxy: Proxy, folder: Path) -> Launch:
        environment = {_BASE_URL: proxy.url("anthropic")}
        ours = merged(given, {"env": environment, "permissions": {"allow": [f"mcp__{MCP_NAME}"]}})
        server = {"command": MCP_PROGRAM, "args": MCP_ARGUMENTS, "alwaysLoad": True}
        # --mcp-config takes any number of values, so another option must follow it.
        options = ["--mcp-config", write_settings(folder / "mcp.json", {"mcpServers": {MCP_NAME: server}})]
        options += ["--settings", write_settings(folder / "settings.json", ours)]
        return Launch([*options, *arguments], environment)

    return Plan({"anthropic": upstream}, launch, _window(invocation, settings), hides_tools=True)


def _settings(invocation: Invocation, given: dict[str, Any]) -> dict[str, Any]:
    """Merges the settings as Claude Code will. Their `env` includes the environment, which they outrank."""
    custom_folder = invocation.environment.get("CLAUDE_CONFIG_DIR")
    state = read_settings(Path(custom_folder or invocation.home) / ".claude.json")
    user = Path(custom_folder or invocation.home / ".claude") / "settings.json"
    files = [("user", user), ("project", invocation.cwd / ".claude/settings.json")]
    files += [("local", folder / ".claude/settings.local.json") for folder in (invocation.cwd, _repository(invocation))]
    sources = last_option(invocation.arguments, "--setting-sources")
    layers = [{"env": dict(invocation.environment)}, {"env": _env(state)}]
    for path in (path for source, path in files if sources is None or source in sources):
        layers.append(read_settings(path))
        is_pending = path != user and _BASE_URL in _env(layers[-1]) and not _is_trusted(invocation, state)
        if is_pending and not invocation.upstream:
            raise CannotProxy(f"{path} sets {_BASE_URL}, but the folder is not trusted yet. Pass --upstream URL.")
    layers.append(given)
    for path in [_MANAGED / "managed-settings.json", *sorted(_MANAGED.glob("managed-settings.d/*.json"))]:
        layers.append(read_settings(path))
        if _BASE_URL in _env(layers[-1]):
            raise CannotProxy(f"{path} sets {_BASE_URL}, and nothing can override it.")
    return merged(*(layer | {"env": _env(layer)} for layer in layers))


def _repository(invocation: Invocation) -> Path:
    """Returns the root of the repository's main worktree, or else the working folder."""
    command = ["git", "rev-parse", "--path-format=absolute", "--git-common-dir"]
    try:
        found = subprocess.run(command, cwd=invocation.cwd, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return invocation.cwd
    common = Path(os.fsdecode(found.strip()))
    return common.parent if common.name == ".git" else invocation.cwd


def _window(invocation: Invocation, settings: dict[str, Any]) -> int | None:
    """Returns the window at which Claude Code compacts, where that can be less than the model's."""
    variables = settings["env"]
    if (limit := str(variables.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW"))).isdecimal():
        return int(limit)
    model = last_option(invocation.arguments, "--model") or variables.get("ANTHROPIC_MODEL") or settings.get("model")
    is_short = _SHORT_UNLESS_ASKED.fullmatch(str(model)) or _is_on(variables.get("CLAUDE_CODE_DISABLE_1M_CONTEXT"))
    return _SHORT_WINDOW if is_short else None


def _is_on(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _env(settings: dict[str, Any]) -> dict[str, Any]:
    return found if isinstance(found := settings.get("env"), dict) else {}


def _is_trusted(invocation: Invocation, state: dict[str, Any]) -> bool:
    """Whether Claude Code applies the project's settings without asking. A headless run always does."""
    projects = state.get("projects", {})
    folders = (invocation.cwd, *invocation.cwd.parents)
    is_headless = not {"-p", "--print"}.isdisjoint(invocation.arguments)
    return is_headless or any(projects.get(str(folder), {}).get("hasTrustDialogAccepted") for folder in folders)
