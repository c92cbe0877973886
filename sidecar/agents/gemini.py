"""Gemini CLI. A preload diverts its requests and registers the recall tools."""

from pathlib import Path
from typing import Any

from sidecar.agents import diversion
from sidecar.agents.launch import CannotProxy, Invocation, Launch, Plan, Proxy, merged, read_settings, system_folder

_SYSTEM = system_folder(
    linux="/etc/gemini-cli", macos="/Library/Application Support/GeminiCli", windows=r"C:\ProgramData\gemini-cli"
)
_GOOGLE_LOGINS = ("oauth-personal", "compute-default-credentials", "cloud-shell")
# Gemini CLI takes this for the window of every Gemini model, and compacts at a share of it.
_WINDOW, _USUAL_SHARE = 1_048_576, 0.5


def plan(invocation: Invocation) -> Plan:
    settings, environment = _settings(invocation), invocation.environment
    login = _at(settings, "security", "auth", "selectedType")
    if login in _GOOGLE_LOGINS or (not login and environment.get("GOOGLE_GENAI_USE_GCA") == "true"):
        raise CannotProxy("Google's terms let no other program use a Google login. Use an API key or Vertex AI.")
    if _is_sandboxed(invocation, settings):
        raise CannotProxy("Its sandbox cannot reach the proxy.")

    def launch(proxy: Proxy, _folder: Path) -> Launch:
        return Launch(invocation.arguments, diversion.variables(invocation, proxy, "gemini-cli"))

    share = _at(settings, "model", "compressionThreshold")
    share = share if isinstance(share, int | float) and 0.01 <= share <= 1 else _USUAL_SHARE
    return Plan(diversion.EncodedRoutes(), launch, int(_WINDOW * share))


def _settings(invocation: Invocation) -> dict[str, Any]:
    environment = invocation.environment
    system = Path(environment.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or _SYSTEM / "settings.json")
    defaults = Path(environment.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json"))
    homes = Path(environment.get("GEMINI_CLI_HOME") or invocation.home), invocation.cwd
    return merged(*map(read_settings, (defaults, *(home / ".gemini/settings.json" for home in homes), system)))


def _is_sandboxed(invocation: Invocation, settings: dict[str, Any]) -> bool:
    if variable := invocation.environment.get("GEMINI_SANDBOX", "").strip().lower():
        return variable not in ("0", "false")
    options = {"-s": True, "--sandbox": True, "--sandbox=true": True, "--sandbox=false": False, "--no-sandbox": False}
    given = [options[each] for each in invocation.arguments if each in options]
    setting = _at(settings, "tools", "sandbox")
    return given[-1] if given else bool(setting.get("enabled") if isinstance(setting, dict) else setting)


def _at(settings: Any, *path: str) -> Any:
    for key in path:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
