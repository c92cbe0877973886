"""The summarizer that an option names."""

from collections.abc import Mapping

from sidecar.config.settings import SummarizerName, SummarizerSettings
from sidecar.summarizers.anthropic_api import AnthropicSummarizer
from sidecar.summarizers.host import AskHost, HostSummarizer
from sidecar.summarizers.interface import Summarizer
from sidecar.summarizers.openai_api import OpenAISummarizer


def summarizer_for(
    name: SummarizerName, settings: SummarizerSettings, environment: Mapping[str, str], ask_host: AskHost
) -> Summarizer:
    """Checks and imports nothing: what is missing is reported when a summary is asked for."""
    if name == "client":
        return HostSummarizer(settings, ask_host)
    return (OpenAISummarizer if name == "openai" else AnthropicSummarizer)(settings, environment)
