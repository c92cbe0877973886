"""The standard parts of LSP: params, capabilities and progress.

The params name only the fields that are read, so nothing else in them can be wrong.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from lsprotocol import types
from msgspec import Raw
from pygls.protocol import default_converter

from sidecar.version import VERSION
from sidecar_protocol.common import Wire
from sidecar_protocol.methods import COMMANDS

_LONGEST_CLIENT_ID = 128

converter = cache(default_converter)


class UiCapabilities(Wire, frozen=True):
    work_done_progress: bool | None = None


class ClientCapabilities(Wire, frozen=True):
    window: UiCapabilities | None = None
    experimental: Any = None

    @property
    def shows_progress(self) -> bool:
        return bool(self.window and self.window.work_done_progress)

    @property
    def offers_model(self) -> bool:
        match self.experimental:
            case {"sidecar": {"complete": True}}:
                return True
        return False

    @property
    def client_id(self) -> str | None:
        match self.experimental:
            case {"sidecar": {"clientId": str(client_id)}} if 0 < len(client_id) <= _LONGEST_CLIENT_ID:
                return client_id
        return None


class InitializeParams(Wire, frozen=True):
    capabilities: ClientCapabilities | None = None


class CommandParams(Wire, frozen=True):
    command: str
    arguments: list[Raw] | None = None


class DocumentParams(Wire, frozen=True):
    uri: str


class CancelParams(Wire, frozen=True):
    id: int | float | str


class WorkDoneParams(Wire, frozen=True):
    work_done_token: int | str | None = None


@cache
def initialize_result() -> object:
    capabilities = types.ServerCapabilities(
        execute_command_provider=types.ExecuteCommandOptions(commands=list(COMMANDS), work_done_progress=True),
        workspace=types.WorkspaceOptions(text_document_content=types.TextDocumentContentOptions(schemes=["sidecar"])),
    )
    return converter().unstructure(types.InitializeResult(capabilities, types.ServerInfo("context-sidecar", VERSION)))


class Progress:
    """Reports one piece of long work as `$/progress`, once it has a token. The client may grant that late or never."""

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
