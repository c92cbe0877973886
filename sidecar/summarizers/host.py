"""The `client` summarizer: the session's own model, called by the host."""

import re
from collections.abc import Awaitable, Callable

from sidecar.compaction.brief import Brief
from sidecar.config.settings import SummarizerName, SummarizerSettings
from sidecar.summarizers.failures import failure_of
from sidecar.summarizers.interface import HostFailed
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams, CompleteResult

AskHost = Callable[[CompleteParams], Awaitable[CompleteResult]]

_STATUS = re.compile(r"\bHTTP ([345]\d\d): ")


class HostSummarizer:
    name: SummarizerName = "client"

    def __init__(self, settings: SummarizerSettings, ask_host: AskHost) -> None:
        self.settings = settings
        self._ask_host = ask_host

    def model_for(self, brief: Brief) -> tuple[DialectName, str]:
        return brief.dialect, brief.model.name

    async def complete(self, call: CompleteParams) -> CompleteResult:
        try:
            return await self._ask_host(call)
        except HostFailed as error:
            # A host tends to pass on its provider's words, which may tell of an overflow.
            stated = _STATUS.search(str(error))
            status = int(stated[1]) if stated else None
            what = f"the host's call got HTTP {status}" if status else "the host failed the call"
            raise failure_of(what, status, str(error), {}) from None
