"""What a proxy is started with."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ProxyConfig:
    upstreams: Mapping[str, str | None]
    """By route. The route `""` takes all other paths, and the upstream `None` is the vendor's own API."""
    window: int | None = None
    agent_window: int | None = None
    """The window that the agent believes in. A larger one would let its own compaction start first."""
    agent: str | None = None
    """A known agent's name. Such an agent declares tools in every conversation."""
    recall: bool = False
    """Whether the recall tools are registered with the agent."""
    workspace: str | None = None
    warn: Callable[[str], None] = logging.getLogger(__name__).warning
    """Gets each warning once, in the proxy's thread."""
    port: int = 0
    secret: str | None = None
    """By default a fresh one."""
