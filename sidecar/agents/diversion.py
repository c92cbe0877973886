"""Diverts the model requests of an agent written in JavaScript, from inside its process.

These agents know dozens of providers, switch between them mid-session, and shape a request by its base URL. So their
configuration stays as it is: `js/divert.cjs` wraps `fetch`, and names each request's own base URL in the route.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from sidecar.agents.launch import (
    MCP_ARGUMENTS,
    MCP_NAME,
    MCP_PROGRAM,
    Invocation,
    Proxy,
    anthropic_base,
    google_base,
    openai_base,
)

SCRIPTS = Path(__file__).with_name("js")


class EncodedRoutes(Mapping[str, str]):
    """Routes whose name is their upstream's URL, in hexadecimal."""

    def __getitem__(self, route: str) -> str:
        try:
            url = bytes.fromhex(route).decode()
        except ValueError:
            raise KeyError(route) from None
        if not url.startswith(("http://", "https://")):
            raise KeyError(route)
        return url

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def variables(invocation: Invocation, proxy: Proxy, package: str | None = None) -> dict[str, str]:
    """Returns the variables that the scripts read. With `package`, Node diverts every process of that package."""
    upstream = invocation.upstream
    settings = {
        "proxy": proxy.url("route").removesuffix("route"),
        "upstream": upstream and _bases(upstream),
        "mcp": {"name": MCP_NAME, "command": MCP_PROGRAM, "args": MCP_ARGUMENTS},
        "package": package,
    }
    result = {"SIDECAR_DIVERSION": json.dumps(settings)}
    if package:
        preload = json.dumps(str(SCRIPTS / "preload.cjs"), ensure_ascii=False)
        result["NODE_OPTIONS"] = f"{invocation.environment.get('NODE_OPTIONS', '')} --require {preload}".strip()
    return result


def _bases(upstream: str) -> dict[str, str]:
    return {
        "anthropic": f"{anthropic_base(upstream)}/v1",
        "openai": openai_base(upstream),
        "google": google_base(upstream),
    }
