"""Telling what an agent injected from what its user typed."""

from typing import Any

from sidecar.history import injected
from sidecar_protocol.common import MessageInfo

INJECTED = "injected"
"""The reason where the log says that the user did not write it, and no more."""
STEER = MessageInfo(steer=True)


def synthetic(reason: str) -> MessageInfo:
    return MessageInfo(synthetic=reason)


def summary_text(summary: str) -> str:
    """With an opening that the daemon knows, so that it stays a summary in an export that has no place for marks."""
    return f"This session is being continued from a previous conversation. The agent's summary of it:\n\n{summary}"


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part, dict) and type(part.get("text")) is str)
    return content if isinstance(content, str) else ""


def wrapper_reason(content: Any) -> str | None:
    """The reason that the text itself gives, if it holds none of the user's own words."""
    words, reason = injected.separate(text_of(content))
    return None if words else reason
