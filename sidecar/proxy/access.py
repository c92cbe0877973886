"""Keeps out everything but this user's programs: other users by a secret, and web pages by their headers."""

import hmac
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sidecar.storage import files

SECRET_HEADER = "x-sidecar-secret"
"""Takes the place of the secret in the path, for an agent whose base URL would show in its arguments."""

# Codex can be given no header but this one, so the secret may stand before the organization, or alone.
_ORGANIZATION = "openai-organization"
_PORTS = range(20_000, 30_000)  # Below the range from which systems give ports to outgoing connections.
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")


def new_secret() -> str:
    return secrets.token_hex(16)


def stored_secret(home: Path) -> str:
    """The home's lasting secret, which the first caller makes."""
    path = home / "proxy" / "secret"
    if not path.exists():
        files.make_folder(path.parent)
        with files.temporary(path) as draft:
            with files.writing(draft, durable=True) as add:
                add(new_secret().encode())
            with suppress(FileExistsError):  # Unlike a rename, a link lets the first of two proxies win.
                path.hardlink_to(draft)
    return keyed_hash(path.read_text(errors="replace").strip(), "")


def keyed_hash(secret: str, text: str) -> str:
    return hmac.digest(secret.encode(), text.encode(errors="replace"), "sha256").hex()[:32]


def usual_port(secret: str, upstream: str | None) -> int:
    """The same port at each start. It depends on the upstream, so a pasted URL does not lead a key to another."""
    return _PORTS[int(keyed_hash(secret, f"port {upstream}"), 16) % len(_PORTS)]


def admitted_path(secret: str, path: str, headers: Mapping[str, str]) -> str | None:
    """The path without the secret, or None if the request may not come in."""
    if "origin" in headers or headers.get("host", "").rsplit(":", 1)[0] not in _LOOPBACK_NAMES:
        return None
    first, slash, rest = path.removeprefix("/").partition("/")
    if hmac.compare_digest(first.encode(), secret.encode()):
        return slash + rest
    given = (headers.get(name, "").partition(" ")[0] for name in (SECRET_HEADER, _ORGANIZATION))
    return path if any(hmac.compare_digest(each.encode(), secret.encode()) for each in given) else None


def without_secret(secret: str, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """The headers without those that are meant for the proxy, and without any that holds its URL."""
    kept = []
    for name, value in headers:
        if name == _ORGANIZATION.encode() and not (value := value.removeprefix(secret.encode()).strip()):
            continue
        if not name.startswith(b"x-sidecar-") and secret.encode() not in value:
            kept.append((name, value))
    return kept
