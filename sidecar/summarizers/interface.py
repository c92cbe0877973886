"""What the writer needs of a model, and how a call to one can fail."""

from typing import Literal, Protocol

from sidecar.compaction.brief import Brief
from sidecar.config.settings import SummarizerName, SummarizerSettings
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams, CompleteResult

Remedy = Literal["wait", "shrink", "lighten", "simplify"]
"""Time; fewer tokens; fewer bytes; plain text in place of the session's own request."""


class SummaryFailed(Exception):
    """There will be no summary. The message is a short reason."""


class HostFailed(Exception):
    """The host answered `model/complete` with an error or with nonsense, or it left."""


class CallFailed(Exception):
    """One call failed, and another may not. `window` is the limit in tokens that the error named."""

    def __init__(self, reason: str, remedy: Remedy, *, wait_s: float = 0, window: int | None = None) -> None:
        super().__init__(reason)
        self.remedy = remedy
        self.wait_s = wait_s
        self.window = window


class Summarizer(Protocol):
    @property
    def name(self) -> SummarizerName: ...

    @property
    def settings(self) -> SummarizerSettings: ...

    def model_for(self, brief: Brief) -> tuple[DialectName, str]:
        """The dialect and the name of the model that will be asked. Raises `SummaryFailed`."""

    async def complete(self, call: CompleteParams) -> CompleteResult:
        """One attempt. Raises `CallFailed`, or `SummaryFailed` where no other attempt can help."""
