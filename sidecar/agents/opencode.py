"""opencode. Its inline configuration gets a plugin that diverts requests, and the recall tools."""

import json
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
    merged,
    parse_settings,
)

_INLINE = "OPENCODE_CONFIG_CONTENT"
# Before it loads any plugin, opencode waits for an npm install of its own, which offline retries for over a minute.
# The plugin takes these out of the environment again.
_IMPATIENT_NPM = {"npm_config_fetch_retries": "0", "npm_config_fetch_timeout": "10000"}


def plan(invocation: Invocation) -> Plan:
    if "--pure" in invocation.arguments or invocation.environment.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        raise CannotProxy("In pure mode opencode loads no plugin, and the proxy needs one.")
    theirs = parse_settings(invocation.environment.get(_INLINE, ""), _INLINE)
    ours = {
        "plugin": [(diversion.SCRIPTS / "opencode.mjs").as_uri()],
        "mcp": {MCP_NAME: {"type": "local", "command": [MCP_PROGRAM, *MCP_ARGUMENTS]}},
        "permission": {f"{MCP_NAME}_*": "allow"},
        "compaction": {"prune": False},
    }
    if isinstance(theirs.get("permission"), str):
        theirs["permission"] = {"*": theirs["permission"]}

    def launch(proxy: Proxy, _folder: Path) -> Launch:
        npm = {name: value for name, value in _IMPATIENT_NPM.items() if name not in invocation.environment}
        inline = {_INLINE: json.dumps(merged(theirs, ours)), "SIDECAR_STARTUP_VARIABLES": " ".join(npm)} | npm
        return Launch(invocation.arguments, diversion.variables(invocation, proxy) | inline)

    return Plan(diversion.EncodedRoutes(), launch)
