"""What can be done about a provider's error. Its words are never passed on: they may quote the request or the key."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from sidecar.dialects.provider_errors import diagnose
from sidecar.summarizers.interface import CallFailed, SummaryFailed

_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance|spend(?:ing)?[ _-](?:limit|cap)", re.IGNORECASE)
_HINTS = {401: "check the key", 403: "check the key", 404: "check base_url and model"}


def failure_of(what: str, status: int | None, body: str, headers: Mapping[str, str]) -> CallFailed | SummaryFailed:
    """`what` says who failed, and how. Without a `status`, an error that is not understood is taken to be passing."""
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
