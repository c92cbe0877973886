"""What the readers of all formats share: their errors, a record's loosely typed fields, and marks for injected text."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from sidecar.dialects.interface import Json
from sidecar.history import injected
from sidecar_protocol.common import MessageInfo, Reported

INJECTED = "injected"
"""The reason where the log says that the user did not write it, and no more."""
STEER = MessageInfo(steer=True)
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]
_LONGEST_LABEL = 1000
_MOST_SECONDS = 10**11  # The year 5138. As milliseconds it is 1973.


class BadFile(Exception):
    """One line for the user. It quotes nothing from the file but names of fields and types."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem if line is None else f"line {line}: {problem}")


class NoConversation(BadFile):
    """The file is something else, or has no messages yet. In a folder of logs that is no fault."""


class BadRecord(Exception):
    """A well-formed JSON value that its format does not allow. Whoever knows the line makes it a `BadFile`."""


def fields(value: Any) -> Json:
    """An optional object of a record. Logs differ by version, so what is not as expected counts as absent."""
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    """The objects in an optional list of a record."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def label(value: Any) -> str | None:
    return value[:_LONGEST_LABEL].encode(errors="replace").decode() if value and isinstance(value, str) else None


def natural(value: Any) -> int | None:
    """Also `8192.0` and `"8192"`, which is how some programs write a count."""
    try:
        return msgspec.convert(value, _Count, strict=False) if value is not None else None
    except (msgspec.ValidationError, UnicodeError):
        return None


def moment(value: Any) -> float | None:
    """A record's time in seconds since 1970, from RFC 3339 text or a count of seconds or milliseconds."""
    if type(value) in (int, float) and _MOST_SECONDS < value < 1000 * _MOST_SECONDS:
        value /= 1000
    try:
        parsed = msgspec.convert(value, datetime, strict=False) if value is not None else None
    except (msgspec.ValidationError, UnicodeError):
        return None
    seconds = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() if parsed else 0
    return seconds if 0 < seconds <= _MOST_SECONDS else None


def reported(
    model: Any, prompt: Any, cached: Any, written: Any, *output: Any, is_split: bool = False, hour: int = 0
) -> Reported | None:
    """A reply's usage, if it has any. Where the prompt `is_split`, its count leaves out the cache's two."""
    total, read, write = (natural(count) or 0 for count in (prompt, cached, written))
    total += (read + write) * is_split
    replied = sum(natural(count) or 0 for count in output)
    return Reported(total, read, write, replied, label(model), min(hour, write)) if total else None


def anthropic_id(given: Any) -> Any:
    """Respells another provider's call id, such as OpenAI's two joined with `|`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", given) if isinstance(given, str) else given


def required(record: Json, key: str) -> Json:
    if not isinstance(value := record.get(key), dict):
        raise BadRecord(f"the record's {key} must be an object")
    return value


def synthetic(reason: str) -> MessageInfo:
    return MessageInfo(synthetic=reason)


def summary_text(summary: str) -> str:
    """Gives a summary an opening that the daemon knows, so that it stays one in an export without marks."""
    return f"This session is being continued from a previous conversation. The agent's summary of it:\n\n{summary}"


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part, dict) and type(part.get("text")) is str)
    return content if isinstance(content, str) else ""


def wrapper_reason(content: Any) -> str | None:
    """The reason that the text itself gives, if it holds none of the user's own words."""
    words, reason = injected.separate(text_of(content))
    return None if words else reason
