"""What the providers' field names mean in a message.

These go by the name and not by the dialect, since a gateway takes one provider's fields in another's format.
"""

from collections.abc import Iterable, Mapping

IDENTITY = frozenset(
    {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "approval_request_id", "file_id", "container_id"}
    | {"status", "phase", "media_type", "detail", "format", "ttl"}
)
"""Strings that pair messages or come from a provider's own lists. They are never changed."""

_ENCODED = frozenset({"data", "file_data", "signature", "encrypted_content", "encrypted_index", "thought_signature"})
"""Base64, in which any short text occurs by chance."""

PAYLOADS = frozenset({"input", "arguments"})
"""A call's own JSON, in which no key or value has a meaning to the provider."""

JSON_IN_A_STRING = "arguments"
_TOOL_MARKS = PAYLOADS | {"parameters", "input_schema"}
VOCABULARY = (
    IDENTITY
    | _ENCODED
    | _TOOL_MARKS
    | {"content", "text", "name", "refusal", "tool_calls", "function", "function_call", "custom", "index", "audio"}
    | {"image_url", "url", "input_audio", "file", "filename", "file_url", "source", "title", "context", "citations"}
    | {"audio_url", "video_url", "frames", "timestamp_seconds", "start_seconds", "end_seconds", "execution"}
    | {"cited_text", "annotations", "logprobs", "is_error", "cache_control", "thinking", "reasoning", "summary"}
    | {"reasoning_content", "reasoning_details", "extra_content", "output", "action", "operation", "command", "path"}
    | {"diff", "query", "queries", "result", "results", "error", "code", "outputs", "server_label", "tools"}
    | {"commands", "stdout", "stderr", "outcome", "exit_code", "return_code", "error_code", "env", "timeout_ms"}
    | {"start_index", "end_index", "document_index", "document_title", "page_age", "server_name", "caller", "enabled"}
    | {"description", "properties", "required", "items", "enum", "strict", "additionalProperties", "anyOf", "default"}
)
"""The keys of the providers' formats. Any other key is somebody's text."""


def is_label(key: str, string: str, siblings: Iterable[str]) -> bool:
    """Whether programs read this string, and not people: base64, or the name of a tool."""
    is_encoded = key in _ENCODED or (
        key in ("url", "image_url", "audio_url", "video_url") and string.startswith("data:")
    )
    return (is_encoded and " " not in string) or (key == "name" and not _TOOL_MARKS.isdisjoint(siblings))


def voided_signatures(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """Returns the keys of a block whose signatures no longer hold after a change."""
    return ["signature"] if "signature" in old and new.get("thinking") != old.get("thinking") else []
