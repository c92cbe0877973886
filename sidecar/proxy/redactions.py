"""Keeps redacted text out of the requests that go around the daemon, by reading the hashes from the logs."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sidecar.errors import Refusal
from sidecar.history.state import Secret
from sidecar.storage.folder import SessionFolder
from sidecar.storage.reader import LogReader
from sidecar.storage.secrets import SecretFilter, secrets_in


class Redactions:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._by_log: dict[str, tuple[Secret, ...]] = {}  # A redaction gives the log a new id.

    def filter_for(self, session_ids: Iterable[str]) -> SecretFilter:
        """Blocks. A session that is missing or unreadable adds nothing."""
        secrets: list[Secret] = []
        for session_id in session_ids:
            with suppress(OSError, Refusal), LogReader(SessionFolder(self._home, session_id).log) as log:
                if log.id not in self._by_log:
                    self._by_log[log.id] = secrets_in(log)
                secrets += self._by_log[log.id]
        return SecretFilter(tuple(dict.fromkeys(secrets)))
