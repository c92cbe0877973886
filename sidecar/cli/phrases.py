"""The wire's values in words, the same in the terminal and in the report."""

import time

from sidecar.history import ranges
from sidecar.recall.markdown import listed
from sidecar_protocol import IdRanges

KINDS = {
    "system": "system text",
    "tools": "tool definitions",
    "instructions": "project instructions",
    "summary": "summaries",
    "ledger": "kept word for word",
    "user": "user messages",
    "assistant": "replies and calls",
    "reasoning": "reasoning",
    "backend_tool_call": "provider's tools",
    "tool_result": "tool results",
}
"""What fills a window, from what stays longest to what goes first."""


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def size(count: int) -> str:
    """Bytes in decimal units."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if count >= 0.9995 * scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count / 1e3:.0f} kB" if count >= 1000 else f"{count} B"


def percent(part: float, whole: float) -> str:
    return f"{part / max(whole, 1):.0%}"


def fullness(used: int, size: int, estimated: bool) -> str:
    return f"{'about ' * estimated}{used:,} of {size:,} tokens ({percent(used, size)})"


def shrinkage(before: int, after: int) -> str:
    return f"{before:,} to {after:,} tokens"


def writer(summarizer: str) -> str:
    """Who wrote a summary."""
    known = {"agent": "by the agent itself", "extractive": "summarized without a model", "none": "with no summary"}
    return known.get(summarizer, "summarized by a model")


def items(ids: IdRanges) -> str:
    return f"item{'s' * (ranges.size(ids) != 1)} {listed(ids)}"
