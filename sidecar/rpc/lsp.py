"""The standard methods. Their params name only what is read, so nothing else in them can be wrong."""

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


class WindowCapabilities(Wire, frozen=True):
    work_done_progress: bool | None = None


class ClientCapabilities(Wire, frozen=True):
    window: WindowCapabilities | None = None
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
