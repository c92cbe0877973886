"""The optional packages, and how to get one into the Python that runs this."""

import shlex
import sys
from importlib import metadata
from importlib.util import find_spec

PACKAGES = {"anthropic": "anthropic", "openai": "openai", "report": "matplotlib"}
"""By extra. Each is also the name of its module."""


def is_missing(extra: str) -> bool:
    return find_spec(PACKAGES[extra]) is None


def advice(extra: str) -> str:
    return f"needs the [{extra}] extra. Run: {install_command(extra)}"


def installed_version(extra: str) -> str | None:
    try:
        return metadata.version(PACKAGES[extra])
    except metadata.PackageNotFoundError:
        return None


def install_command(extra: str) -> str:
    """The command that installs an extra's packages (this project is in no index) into this Python, even under pipx."""
    has_pip = find_spec("pip") is not None
    pip = [sys.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*pip, *(_requirements(extra) or [PACKAGES[extra]])])


def _requirements(extra: str) -> list[str]:
    try:
        declared = [line.partition(";") for line in metadata.requires("context-sidecar") or ()]
    except metadata.PackageNotFoundError:  # Run from a checkout that was never installed.
        return []
    return [name.strip() for name, _, marker in declared if marker.replace('"', "'").strip() == f"extra == '{extra}'"]
