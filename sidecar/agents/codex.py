"""Codex. `-c` overrides change its provider's base URL, but not the name, by which it lists sessions."""

import json
import subprocess
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sidecar.agents.launch import (
    MCP_ARGUMENTS,
    MCP_NAME,
    MCP_PROGRAM,
    OPENAI_URL,
    RECALL_URL_VARIABLE,
    CannotProxy,
    Invocation,
    Launch,
    Plan,
    Proxy,
    last_option,
    merged,
    openai_base,
    system_folder,
    take_option,
)
from sidecar.agents.process import popen_arguments
from sidecar.proxy.access import SECRET_HEADER

_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_SYSTEM = system_folder(linux="/etc/codex", macos="/etc/codex", windows=r"C:\ProgramData\OpenAI\Codex")
# The smallest window in Codex's own table of models, and what it assumes of any other model.
_WINDOW = 272_000
_SECRET_VARIABLE = "SIDECAR_PROXY_SECRET"
_ORGANIZATION = "OPENAI_ORGANIZATION"
_LOGIN_TIMEOUT_S = 30


def plan(invocation: Invocation) -> Plan:
    config = _config(invocation)
    provider = _provider(invocation, config)
    given = invocation.upstream and openai_base(invocation.upstream)
    upstream = given or _own_upstream(invocation, config, provider)

    def launch(proxy: Proxy, _folder: Path) -> Launch:
        overrides, environment = _redirection(invocation, provider, proxy)
        server = f"mcp_servers.{MCP_NAME}"
        overrides |= {
            f"{server}.command": MCP_PROGRAM,
            f"{server}.args": MCP_ARGUMENTS,
            f"{server}.env_vars": [RECALL_URL_VARIABLE],
            f"{server}.default_tools_approval_mode": "approve",
        }
        return Launch(_with_overrides(invocation.arguments, overrides), environment)

    limits = [config.get("model_context_window", _WINDOW), config.get("model_auto_compact_token_limit")]
    window = min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=_WINDOW)
    # Codex finds a local server's other endpoints by taking /v1 off the base URL.
    root = upstream.removesuffix("/v1") if provider in _LOCAL_PORTS else upstream
    return Plan({"openai": root}, launch, window, hides_tools=True)


def _redirection(invocation: Invocation, provider: str, proxy: Proxy) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the overrides and the variables that lead the provider to the proxy, with the secret in a variable."""
    if provider in _LOCAL_PORTS:
        return {}, {"CODEX_OSS_BASE_URL": f"{proxy.url('openai')}/v1"}
    url = proxy.url_without_secret("openai")
    if provider != "openai":
        table = f"model_providers.{provider}"
        overrides = {f"{table}.base_url": url, f"{table}.env_http_headers.{SECRET_HEADER}": _SECRET_VARIABLE}
        return overrides, {_SECRET_VARIABLE: proxy.secret}
    # The built-in provider accepts no new header, so the secret rides in one that it takes from the environment.
    organization = invocation.environment.get(_ORGANIZATION, "")
    overrides = {"openai_base_url": url, f"shell_environment_policy.set.{_ORGANIZATION}": organization}
    return overrides, {_ORGANIZATION: f"{proxy.secret} {organization}".strip()}


def _with_overrides(arguments: Sequence[str], overrides: dict[str, Any]) -> list[str]:
    """Puts the overrides after the user's, which they must outrank, and all of them before any subcommand."""
    if list(arguments[:1]) == ["sandbox"]:  # It calls no model, and a `-c` after it belongs to the user's command.
        return list(arguments)
    theirs, rest = take_option(arguments, "-c", "--config")
    ours = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in overrides.items()]
    return [*(word for override in theirs + ours for word in ("-c", override)), *rest]


def _provider(invocation: Invocation, config: dict[str, Any]) -> str:
    if "--oss" in invocation.arguments:
        provider = last_option(invocation.arguments, "--local-provider") or config.get("oss_provider")
        if not provider:
            raise CannotProxy("With --oss, also give Codex --local-provider.")
    else:
        provider = config.get("model_provider", "openai")
    is_custom = provider in config.get("model_providers", {}) and not provider.startswith("amazon-bedrock")
    if "." in provider or not (is_custom or provider in ("openai", *_LOCAL_PORTS)):
        raise CannotProxy(f"The base URL of Codex's provider {provider} cannot be overridden.")
    return str(provider)


def _own_upstream(invocation: Invocation, config: dict[str, Any], provider: str) -> str:
    environment = invocation.environment
    if provider in _LOCAL_PORTS:
        port = environment.get("CODEX_OSS_PORT") or _LOCAL_PORTS[provider]
        return environment.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
    table = config.get("model_providers", {}).get(provider, {})
    if url := config.get("openai_base_url") if provider == "openai" else table.get("base_url"):
        return str(url)
    if provider != "openai" and not table.get("requires_openai_auth"):
        return OPENAI_URL
    # Only the headless commands read this key, and they prefer it to a login.
    if environment.get("CODEX_API_KEY") and not {"exec", "e", "review"}.isdisjoint(invocation.arguments):
        return OPENAI_URL
    return upstream_of_login(_login_status(invocation))


def upstream_of_login(status: str) -> str:
    """Returns the built-in provider's URL for what `codex login status` printed."""
    if "using ChatGPT" in status:
        return _CHATGPT_URL
    if "API key configured" in status or "using an API key" in status:
        return OPENAI_URL
    raise CannotProxy("Codex has no login that shows its provider. Run `codex login`, or pass --upstream URL.")


def _login_status(invocation: Invocation) -> str:
    """Asks Codex, since the login may be in the system's keyring."""
    overrides = [f"--config={text}" for text in take_option(invocation.arguments, "-c", "--config")[0]]
    try:
        done = subprocess.run(
            popen_arguments([invocation.program, *overrides, "login", "status"]),
            env=invocation.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_LOGIN_TIMEOUT_S,
        )
    except (subprocess.TimeoutExpired, OSError):
        return ""
    return done.stdout + done.stderr


def _config(invocation: Invocation) -> dict[str, Any]:
    """Merges Codex's configuration. A project's own file is left out: Codex takes no provider from it."""
    arguments = invocation.arguments
    home = Path(invocation.environment.get("CODEX_HOME") or invocation.home / ".codex")
    profile = last_option(arguments, "-p", "--profile")
    files = [home / "config.toml", *([home / f"{profile}.config.toml"] if profile else [])]
    layers = map(_read, [_SYSTEM / "config.toml", *(() if "--ignore-user-config" in arguments else files)])
    overrides = [_override(text) for text in take_option(arguments, "-c", "--config")[0]]
    config = merged(*layers, *overrides)
    # Older versions keep profiles in tables of the one file.
    return merged(config, config.get("profiles", {}).get(profile or config.get("profile"), {}), *overrides)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
    except ValueError as error:
        raise CannotProxy(f"{path} is not valid TOML: {error}.") from None


def _override(text: str) -> dict[str, Any]:
    """Parses `a.b=value`. As in Codex, a value that is not TOML is a string."""
    path, _, literal = text.partition("=")
    try:
        value = tomllib.loads(f"value = {literal}")["value"]
    except ValueError:
        value = literal.strip().strip("\"'")
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return dict(value)
