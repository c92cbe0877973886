"""Qwen Code. A preload diverts its requests, and its weakest layer of settings gets the recall tools."""

from pathlib import Path

from sidecar.agents import diversion
from sidecar.agents.launch import (
    MCP_ARGUMENTS,
    MCP_NAME,
    MCP_PROGRAM,
    CannotProxy,
    Invocation,
    Launch,
    Plan,
    Proxy,
    last_option,
    merged,
    read_settings,
    system_folder,
    write_settings,
)

_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SYSTEM = system_folder(
    linux="/etc/qwen-code", macos="/Library/Application Support/QwenCode", windows=r"C:\ProgramData\qwen-code"
)
# Qwen Code compacts 33,000 tokens short of its window, with no switch. In these, that is before our default trigger.
_SMALL_WINDOWS = range(33_001, 100_000)


def plan(invocation: Invocation) -> Plan:
    environment = invocation.environment
    system = Path(environment.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or _SYSTEM / "settings.json")
    theirs = read_settings(Path(environment.get(_DEFAULTS) or system.with_name("system-defaults.json")))
    server = {"command": MCP_PROGRAM, "args": MCP_ARGUMENTS, "trust": True, "alwaysLoadTools": True}
    # Qwen Code clears old tool results by their age and their size, whatever usage the replies report.
    keep_results = {"toolResultsThresholdMinutes": -1, "toolResultsTotalCharsThreshold": -1}
    ours = {"mcpServers": {MCP_NAME: server}, "context": {"clearContextOnIdle": keep_results}}

    def launch(proxy: Proxy, folder: Path) -> Launch:
        defaults = {_DEFAULTS: write_settings(folder / "defaults.json", merged(theirs, ours))}
        return Launch(invocation.arguments, diversion.variables(invocation, proxy, "qwen-code") | defaults)

    window = _configured_window(invocation)
    note = (
        f"With a contextWindowSize of {window}, Qwen Code's own compaction starts first. To prevent that, remove the "
        f"setting and pass --window {window}."
    )
    return Plan(diversion.EncodedRoutes(), launch, window, [note] if window in _SMALL_WINDOWS else [])


def _configured_window(invocation: Invocation) -> int | None:
    """Returns the window that the user's or the project's settings give the chosen model."""
    home = Path(invocation.environment.get("QWEN_HOME") or invocation.home / ".qwen").expanduser()
    try:
        settings = merged(*(read_settings(folder / "settings.json") for folder in (home, invocation.cwd / ".qwen")))
        model = settings.get("model", {})
        name = last_option(invocation.arguments, "-m", "--model") or model.get("name")
        listed = (each for models in settings.get("modelProviders", {}).values() for each in models)
        chosen = next((each for each in listed if each.get("id") == name), model)
        return int(chosen["generationConfig"]["contextWindowSize"])
    except (CannotProxy, AttributeError, KeyError, TypeError, ValueError):  # Unset, or a mistake for it to report.
        return None
