"""An index from how a conversation opens to its sessions, for agents that send no id.

It holds keyed hashes and session ids. If it is lost, a resumed conversation gets a new session.
"""

from contextlib import suppress
from pathlib import Path

from sidecar.proxy.access import keyed_hash, stored_secret
from sidecar.proxy.requests import ModelRequest
from sidecar.storage import files

_MOST_SESSIONS = 8
"""For one opening. Many conversations share a prompt, but few share the first reply too."""


class Openings:
    def __init__(self, home: Path) -> None:
        self._home = home

    def sessions(self, request: ModelRequest) -> list[tuple[str, str]]:
        """Session ids with their dialects, the likeliest first."""
        with suppress(OSError):
            return list(dict.fromkeys(row for path in self._paths(request) for row in _rows(path)))
        return []

    def add(self, request: ModelRequest, session_id: str) -> None:
        with suppress(OSError):
            for path in self._paths(request):
                rows = list(dict.fromkeys([(session_id, request.dialect), *_rows(path)]))[:_MOST_SESSIONS]
                files.replace_file(path, "".join(f"{each} {dialect}\n" for each, dialect in rows).encode())

    def _paths(self, request: ModelRequest) -> list[Path]:
        secret, prompt = stored_secret(self._home), request.first_prompt
        openings = [f"{prompt}\0{request.first_reply}", prompt] if request.has_reply else [prompt]
        return [self._home / "proxy" / "openings" / keyed_hash(secret, f"opening {each}") for each in openings]


def _rows(path: Path) -> list[tuple[str, str]]:
    lines = path.read_text(errors="replace").splitlines() if path.exists() else []
    return [(session_id, dialect) for session_id, _, dialect in (line.partition(" ") for line in lines)]
