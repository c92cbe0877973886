"""Chooses the summarizer that an option names. The default, `client`, has the host call the session's model."""

import re
from collections.abc import Awaitable, Callable, Mapping

from sidecar.compaction.summary import SummaryInput
from sidecar.config.settings import SummarizerName, SummarizerSettings
from sidecar.summarizers.interface import HostFailed, Summarizer, failure_of
from sidecar.summarizers.sdk import AnthropicSummarizer, OpenAISummarizer
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams, CompleteResult

AskHost = Callable[[CompleteParams], Awaitable[CompleteResult]]

_STATUS = re.compile(
    r"(?:^|\b(?:HTTP|status(?: code)?|error(?: code)?)\W{1,3})([345]\d\d)(?![\w.,]\w|\d)", re.IGNORECASE
)


class HostSummarizer:
    name: SummarizerName = "client"

    def __init__(self, settings: SummarizerSettings, ask_host: AskHost) -> None:
        self.settings = settings
        self._ask_host = ask_host

    def model_for(self, summary_input: SummaryInput) -> tuple[DialectName, str]:
        return summary_input.dialect, summary_input.model.name

    async def complete(self, call: CompleteParams) -> CompleteResult:
        try:
            return await self._ask_host(call)
        except HostFailed as error:
            # A host tends to pass on its provider's words, which may tell of an overflow.
            stated = _STATUS.search(str(error))
            status = int(stated[1]) if stated else None
            what = f"the host's call got HTTP {status}" if status else "the host failed the call"
            raise failure_of(what, status, str(error), {}) from None


def summarizer_for(
    name: SummarizerName, settings: SummarizerSettings, environment: Mapping[str, str], ask_host: AskHost
) -> Summarizer:
    """Makes the named summarizer. What it lacks is reported only when a summary is asked for."""
    if name == "client":
        return HostSummarizer(settings, ask_host)
    return (OpenAISummarizer if name == "openai" else AnthropicSummarizer)(settings, environment)
