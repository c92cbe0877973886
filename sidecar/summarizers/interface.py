"""What the writer needs of a model, and how a call to one can fail.

A provider's words are never passed on: they may quote the request or the key.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal, Protocol

from sidecar.compaction.summary import SummaryInput
from sidecar.config.settings import SummarizerName, SummarizerSettings
from sidecar.dialects.provider_errors import diagnose
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams, CompleteResult

Remedy = Literal["wait", "shrink", "lighten", "simplify"]
"""Time; fewer tokens; fewer bytes; plain text in place of the session's own request."""

_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance|spend(?:ing)?[ _-](?:limit|cap)", re.IGNORECASE)
_HINTS = {401: "check the key", 403: "check the key", 404: "check base_url and model"}


class SummaryFailed(Exception):
    """There will be no summary. The message is a short reason."""


class SummaryTimedOut(SummaryFailed):
    pass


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

    def model_for(self, summary_input: SummaryInput) -> tuple[DialectName, str]:
        """The dialect and the name of the model that will be asked. Raises `SummaryFailed`."""

    async def complete(self, call: CompleteParams) -> CompleteResult:
        """One attempt. Raises `CallFailed`, or `SummaryFailed` where no other attempt can help."""


def failure_of(what: str, status: int | None, body: str, headers: Mapping[str, str]) -> CallFailed | SummaryFailed:
    """Picks the remedy for an error. `what` says who failed; without a `status`, an unknown one is waited out."""
    if status is not None and 300 <= status < 400:
        return SummaryFailed(f"{what}: redirects are not followed")
    if status in _HINTS:
        return SummaryFailed(f"{what}: {_HINTS[status]}")
    if _OUT_OF_CREDIT.search(body):
        return SummaryFailed(f"{what}: the account's quota is spent")
    found = diagnose(status, body)
    match found.cause:
        case "overflow":
            return CallFailed(f"{what}: the request overflowed the window", "shrink", window=found.limit)
        case "bytes":
            return CallFailed(f"{what}: the request had too many bytes", "lighten")
        case "rate_limit" if found.limit and (found.requested or 0) > found.limit:
            return CallFailed(f"{what}: the request alone exceeds the rate limit", "shrink", window=found.limit)
        case "rate_limit":
            return CallFailed(f"{what}: rate limit", "wait", wait_s=_retry_after(headers))
        case "other" if status is None or status in (408, 409) or status >= 500:
            return CallFailed(what, "wait", wait_s=_retry_after(headers))
    return CallFailed(what, "simplify")


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0, round(parsedate_to_datetime(value).timestamp() - time.time()))
    return 0
