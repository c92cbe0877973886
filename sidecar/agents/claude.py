"""Claude Code. Its settings files outrank the environment, so the base URL goes into a `--settings` file as well."""

import sys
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
    take_option,
    write_settings,
)

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")


def plan(invocation: Invocation) -> Plan:
    values, arguments = take_option(invocation.arguments, "--settings")
    given = settings_argument(values[-1], invocation.cwd) if values else {}
    variables = _variables(invocation, given)
    if cloud := next((name for name in _CLOUDS if str(variables.get(name)).lower() in ("1", "true")), None):
        raise CannotProxy(f"{cloud} is set, and the proxy does not speak that API.")
    own = variables.get(_BASE_URL) or ANTHROPIC_URL

    def launch(proxy: Proxy, folder: Path) -> Launch:
        environment = {_BASE_URL: proxy.url("anthropic")}
        settings = merged(given, {"env": environment, "permissions": {"allow": [f"mcp__{MCP_NAME}"]}})
        server = {"command": MCP_PROGRAM, "args": MCP_ARGUMENTS, "alwaysLoad": True}
        # --mcp-config takes any number of values, so another option must follow it.
        options = ["--mcp-config", write_settings(folder / "mcp.json", {"mcpServers": {MCP_NAME: server}})]
        options += ["--settings", write_settings(folder / "settings.json", settings)]
        return Launch([*options, *arguments], environment)

    return Plan({"anthropic": anthropic_base(invocation.upstream) if invocation.upstream else own}, launch)


def _variables(invocation: Invocation, given: dict[str, Any]) -> dict[str, Any]:
    """Returns the environment as Claude Code will see it, once it has applied the `env` of its settings."""
    custom_folder = invocation.environment.get("CLAUDE_CONFIG_DIR")
    state = read_settings(Path(custom_folder or invocation.home) / ".claude.json")
    files = {
        "user": Path(custom_folder or invocation.home / ".claude") / "settings.json",
        "project": invocation.cwd / ".claude/settings.json",
        "local": invocation.cwd / ".claude/settings.local.json",
    }
    sources = last_option(invocation.arguments, "--setting-sources")
    layers = [state]
    for source, path in files.items():
        if sources is not None and source not in sources:
            continue
        layers.append(read_settings(path))
        is_pending = path != files["user"] and not _is_trusted(invocation, state)
        if is_pending and _BASE_URL in _env(layers[-1]) and not invocation.upstream:
            raise CannotProxy(f"{path} sets {_BASE_URL}, but the folder is not trusted yet. Pass --upstream URL.")
    layers.append(given)
    for path in [_MANAGED / "managed-settings.json", *sorted(_MANAGED.glob("managed-settings.d/*.json"))]:
        layers.append(read_settings(path))
        if _BASE_URL in _env(layers[-1]):
            raise CannotProxy(f"{path} sets {_BASE_URL}, and nothing can override it.")
    return merged(invocation.environment, *map(_env, layers))


def _env(settings: dict[str, Any]) -> dict[str, Any]:
    return found if isinstance(found := settings.get("env"), dict) else {}


def _is_trusted(invocation: Invocation, state: dict[str, Any]) -> bool:
    """Whether Claude Code applies the project's settings without asking. A headless run always does."""
    projects = state.get("projects", {})
    folders = (invocation.cwd, *invocation.cwd.parents)
    is_headless = not {"-p", "--print"}.isdisjoint(invocation.arguments)
    return is_headless or any(projects.get(str(folder), {}).get("hasTrustDialogAccepted") for folder in folders)
