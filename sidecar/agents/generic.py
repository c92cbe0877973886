"""Any other command: the base-URL variables that the providers' SDKs and LiteLLM read."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from sidecar.agents.launch import (
    ANTHROPIC_URL,
    GOOGLE_URL,
    OPENAI_URL,
    Invocation,
    Launch,
    Plan,
    Proxy,
    anthropic_base,
    google_base,
    openai_base,
)


class _Provider(NamedTuple):
    variables: tuple[str, ...]
    url: str
    as_base: Callable[[str], str]


_PROVIDERS = (
    _Provider(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), ANTHROPIC_URL, anthropic_base),
    _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI_URL, openai_base),
    _Provider(("GOOGLE_GEMINI_BASE_URL",), GOOGLE_URL, google_base),
)


def plan(invocation: Invocation) -> Plan:
    targets: dict[str, str] = {}
    notes = []
    for provider in _PROVIDERS:
        own = {name: url for name in provider.variables if (url := invocation.environment.get(name))}
        if invocation.upstream and not _is_another_provider(invocation.upstream, provider):
            targets |= dict.fromkeys(provider.variables, provider.as_base(invocation.upstream))
        elif not own and (name := _set_in_dotenv(invocation, provider)):
            # A variable of ours would outrank the file, and send the file's key to the default provider.
            notes.append(f".env sets {name}, so those requests bypass the proxy. Export it, or pass --upstream URL.")
        else:
            targets |= dict.fromkeys(provider.variables, next(iter(own.values()), provider.url)) | own

    def launch(proxy: Proxy, _folder: Path) -> Launch:
        return Launch(invocation.arguments, {name: proxy.url(_route(name)) for name in targets})

    return Plan({_route(name): url for name, url in targets.items()}, launch, notes=notes)


def _route(variable: str) -> str:
    return variable.lower().replace("_", "-")


def _is_another_provider(url: str, provider: _Provider) -> bool:
    return any(urlsplit(url).hostname == urlsplit(other.url).hostname for other in _PROVIDERS if other != provider)


def _set_in_dotenv(invocation: Invocation, provider: _Provider) -> str | None:
    """Looks where dotenv libraries do: upwards from the working folder, and from a script among the arguments."""
    paths = (invocation.cwd / word for word in (invocation.program, *invocation.arguments))
    scripts = filter(os.path.isfile, paths)  # Unlike `Path.is_file`, this takes a prompt that is too long for a name.
    folders = {folder for path in (invocation.cwd / ".env", *scripts) for folder in path.resolve().parents}
    files = (folder / name for folder in folders for name in (".env", ".env.local"))
    text = "\n".join(path.read_text(errors="replace") for path in files if path.is_file() and os.access(path, os.R_OK))
    found = re.search(rf"^\s*(?:export\s+)?({'|'.join(provider.variables)})\s*=", text, re.MULTILINE)
    return found[1] if found else None
