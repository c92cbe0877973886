"""One piece of long work, as `$/progress`."""

from collections.abc import Callable

from lsprotocol import types


class Progress:
    """Says nothing until it has a token, which the client may grant late or never."""

    def __init__(self, title: str, notify: Callable[[str, object], None]) -> None:
        self._title = title
        self._notify = notify
        self._token: int | str | None = None
        self._latest: str | None = None
        self._ended = False

    def begin(self, token: int | str) -> None:
        self._token = token
        self._send(types.WorkDoneProgressBegin(title=self._title, message=self._latest))
        if self._ended:
            self._send(types.WorkDoneProgressEnd())

    def report(self, message: str) -> None:
        if not self._ended:
            self._latest = message
            self._send(types.WorkDoneProgressReport(message=message))

    def end(self) -> None:
        if not self._ended:
            self._ended = True
            self._send(types.WorkDoneProgressEnd())

    def _send(self, value: object) -> None:
        if self._token is not None:
            self._notify(types.PROGRESS, types.ProgressParams(self._token, value))
