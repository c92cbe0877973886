"""A quick test for the providers' cache markers. The dialects do the rest."""

import re

from msgspec import Raw

_MARKER = re.compile(rb'"(?:cache_control|prompt_cache_breakpoint)"\s*:\s*[^n\s]')


def may_be_marked(raw: Raw | bytes) -> bool:
    """Rules out nearly every message without decoding it."""
    data = bytes(raw)
    return (b'"cache_control"' in data or b'"prompt_cache_breakpoint"' in data) and bool(_MARKER.search(data))
