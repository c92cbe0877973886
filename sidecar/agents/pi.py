"""pi. An extension diverts its requests and registers the recall tools; the preload covers subagents' processes."""

from pathlib import Path

from sidecar.agents import diversion
from sidecar.agents.launch import Invocation, Launch, Plan, Proxy

# These must come first, and take no --extension.
_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")


def plan(invocation: Invocation) -> Plan:
    def launch(proxy: Proxy, _folder: Path) -> Launch:
        arguments = list(invocation.arguments)
        if not arguments or arguments[0] not in _SUBCOMMANDS:
            arguments[:0] = ["--extension", str(diversion.SCRIPTS / "pi.mjs")]
        return Launch(arguments, diversion.variables(invocation, proxy, "pi-coding-agent"))

    return Plan(diversion.EncodedRoutes(), launch)
