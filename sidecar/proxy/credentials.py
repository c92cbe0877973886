"""Keeps credentials out of the daemon, which stores tool definitions and is given its client's environment."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from sidecar.dialects.settings import STAND_IN
from sidecar.proxy.access import keyed_hash
from sidecar.proxy.requests import UNREADABLE

_VARIABLES = re.compile(
    r"SIDECAR_(?!PASSTHROUGH|RECALL_)\w+|XDG_\w+|LC_\w+|PYTHON\w+|TIKTOKEN_CACHE_DIR|DATA_GYM_CACHE_DIR|SSL_CERT_\w+"
    r"|REQUESTS_CA_BUNDLE|(?i:(?:https?|all|no)_proxy)|PATH|HOME|USER|LANG|TZ|TMPDIR|TE?MP|(?:DY)?LD_LIBRARY_PATH"
    r"|SYSTEMROOT|USERPROFILE|(?:LOCAL)?APPDATA|PROGRAMDATA"
)
_FIELDS = ("authorization", "authorization_token", "headers", "server_url")
"""Of a tool definition that points the provider at an MCP server."""
_MAY_HOLD_ONE = re.compile(rb'"(?:authorization(?:_token)?|headers|server_url)"\s*:')
_STAND_IN = re.compile(f'"{STAND_IN.pattern}"'.encode())


def daemon_environment(environment: Mapping[str, str], summarizer_keys: Collection[str]) -> dict[str, str]:
    """What a daemon needs in order to run, and the variables that the user has named for a summarizer."""
    return {name: value for name, value in environment.items() if _VARIABLES.fullmatch(name) or name in summarizer_keys}


class Withheld:
    """Swaps the credentials in one request's tool definitions for stand-ins, and back."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}

    def hide(self, raw: Raw) -> Raw:
        """`raw` is a list of tools, or a message that may declare some."""
        data = bytes(raw)
        if not ((data.startswith(b"[") or b'"tools"' in data) and _MAY_HOLD_ONE.search(data)):
            return raw
        with suppress(*UNREADABLE):
            value = msgspec.json.decode(data)
            tools = value.get("tools") if isinstance(value, dict) else value
            if isinstance(tools, list) and sum(self._hide_in(tool) for tool in tools):
                return Raw(msgspec.json.encode(value))
        return raw

    def restore(self, body: bytes) -> bytes:
        return _STAND_IN.sub(lambda found: self._values.get(found[0], found[0]), body) if self._values else body

    def _hide_in(self, tool: Any) -> bool:
        names = [name for name in _FIELDS if isinstance(tool, dict) and tool.get(name)]
        for name in names:
            value = msgspec.json.encode(tool[name])
            tool[name] = f"[withheld {keyed_hash(name, str(tool.get('server_label') or tool.get('name')))}]"
            self._values[msgspec.json.encode(tool[name])] = value
        return bool(names)
