"""What the providers' field names mean in a message.

These go by the name and not by the dialect, since a gateway takes one provider's fields in another's format.
"""

from collections.abc import Iterable, Mapping

from sidecar.dialects.spelling import spellings

IDENTITY = frozenset(
    {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "approval_request_id", "file_id", "container_id"}
    | {"status", "phase", "media_type", "detail", "format", "ttl"}
)
"""Strings that pair messages or come from a provider's own lists. They are never changed."""

THOUGHT_SIGNATURES = spellings("thoughtSignature")
UNCHECKED_SIGNATURE = "skip_thought_signature_validator"
"""What Google documents for a call whose signature is lost."""

_ENCODED = THOUGHT_SIGNATURES | {"data", "file_data", "signature", "encrypted_content", "encrypted_index"}
"""Base64, in which any short text occurs by chance."""

_CHOICES = spellings("mimeType", "language", "outcome", "toolType", "scheduling")
"""Strings from Google's lists, under names that others may use for text."""

PAYLOADS = frozenset({"input", "arguments", "args", "response"})
"""A call's or a result's own JSON, in which no key or value has a meaning to the provider."""

JSON_IN_A_STRING = "arguments"
_TOOL_MARKS = PAYLOADS | {"parameters", "input_schema"} | spellings("parametersJsonSchema")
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
    | _CHOICES
    | spellings("parts", "thought", "functionCall", "functionResponse", "inlineData", "fileData", "fileUri")
    | spellings("executableCode", "codeExecutionResult", "toolCall", "toolResponse", "functionDeclarations")
    | spellings("displayName", "willContinue", "partMetadata", "mediaResolution", "videoMetadata")
)
"""The keys of the providers' formats. Any other key is somebody's text."""


def is_label(key: str, string: str, siblings: Iterable[str]) -> bool:
    """Whether programs read this string, and not people: base64, a choice, or the name of a tool."""
    is_encoded = key in _ENCODED or (
        key in ("url", "image_url", "audio_url", "video_url") and string.startswith("data:")
    )
    if key == "name":  # A call without arguments may have nothing else.
        return not _TOOL_MARKS.isdisjoint(siblings) or {"name", "id"}.issuperset(siblings)
    return (is_encoded or key in _CHOICES) and " " not in string


def voided_signatures(old: Mapping[str, object], new: Mapping[str, object]) -> dict[str, str]:
    """Returns what replaces each signature of a block that has changed. Unsigned thinking stays out of requests."""
    if "signature" in old and new.get("thinking") != old.get("thinking"):
        return {"signature": ""}
    is_part = not spellings("text", "functionCall").isdisjoint(old)
    return {key: UNCHECKED_SIGNATURE for key in THOUGHT_SIGNATURES if is_part and key in old and new != old}
