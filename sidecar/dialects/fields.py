"""What the providers' field names mean, in a request's settings and in its messages.

These go by the name and not by the dialect, since a gateway takes one provider's fields in another's format.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import DecodeError, Raw
from msgspec.json import decode, encode

OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# They would replace the request, continue a stored one, or make the answer something other than one piece of prose.
_UNFIT_SETTINGS = frozenset(
    {"model", "messages", "input", "system", "tools", *OUTPUT_CAPS}
    | {"previous_response_id", "conversation", "background", "stream", "stream_options", "n", "stop", "stop_sequences"}
    | {"response_format", "output_format", "prediction", "modalities", "audio"}
    | {"compaction", "thread", "fallback_credit_token", "background_options"}
)
_CHOICES = ("tool_choice", "function_call")
_FREE_CHOICES = ("auto", "none")
_EXTRA_BODY = "extra_body"
"""The SDKs' argument for fields that they do not know. It stays apart, for a host that passes settings to an SDK."""
_HEADER_SETTINGS = {
    "betas": "anthropic-beta",
    "user_profile_id": "anthropic-user-profile-id",
    "workspace_id": "anthropic-workspace-id",
}
"""Arguments that Anthropic's SDK sends as headers."""
# What an SDK takes for the connection, and the credentials of a gateway or of an MCP server.
_NEVER_STORED = frozenset(
    {"timeout", "extra_headers", "extra_query", "headers", "api_key", "authorization", "authorization_token"}
    | {"aws_access_key_id", "aws_secret_access_key", "aws_session_token", "azure_ad_token", "vertex_credentials"}
)
STAND_IN = re.compile(r"\[withheld [0-9a-f]{32}\]")
"""What the proxy gives in place of a credential, and swaps back in a summary call."""
_MAY_HOLD_CREDENTIALS = re.compile("|".join(f'"{name}"' for name in sorted(_NEVER_STORED)).encode())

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


def fit_settings(settings: Any) -> Any:
    """The settings of a request, without those that a summary call must not repeat."""
    if not isinstance(settings, dict):
        return settings
    fit = {name: value for name, value in settings.items() if name not in _UNFIT_SETTINGS}
    for name in ("text", "output_config"):
        if isinstance(fit.get(name), dict):
            fit[name] = {inner: value for inner, value in fit[name].items() if inner != "format"}
    for name in _CHOICES:
        if _is_forced(fit.get(name)):
            del fit[name]
    if isinstance(extra := fit_settings(fit.pop(_EXTRA_BODY, None)), dict):
        fit |= {name: extra.pop(name) for name in _CHOICES if name in extra}  # Where a retry can replace them.
        fit[_EXTRA_BODY] = extra
    return fit


def _is_forced(choice: Any) -> bool:
    match choice:
        case {"allowed_tools": {"mode": mode}} | {"mode": mode} | {"type": mode} | mode:
            return mode is not None and mode not in _FREE_CHOICES


def body_of(settings: Any) -> dict[str, Any]:
    """The fields that an SDK would put in the body, given these settings as arguments."""
    if not isinstance(settings, dict):
        return {}
    extra = settings.get(_EXTRA_BODY)
    body = {name: value for name, value in settings.items() if name != _EXTRA_BODY and name not in _HEADER_SETTINGS}
    return body | extra if isinstance(extra, dict) else body


def headers_of(settings: Any) -> dict[str, str]:
    """The headers that an SDK would send, given these settings as arguments. Those that HTTP forbids are left out."""
    given = settings if isinstance(settings, dict) else {}
    values = {header: given[name] for name, header in _HEADER_SETTINGS.items() if given.get(name)}
    texts = {key: ",".join(map(str, each)) if isinstance(each, list) else str(each) for key, each in values.items()}
    return {header: text.strip() for header, text in texts.items() if text.isascii() and text.isprintable()}


def without_credentials(raw: Raw) -> Raw:
    """Settings or a list of tools as they may be stored. What cannot be read is returned as it is."""
    if not _MAY_HOLD_CREDENTIALS.search(raw):
        return raw
    try:
        value = decode(raw)
    except DecodeError:
        return raw
    cleaned = _without_credentials(value)
    return raw if cleaned == value else Raw(encode(cleaned))


def _without_credentials(value: Any) -> Any:
    """Looks in the settings, the tools and the MCP servers, and not in a schema, whose names are the user's."""
    if isinstance(value, list):
        return [_without_credentials(each) if isinstance(each, dict) else each for each in value]
    if not isinstance(value, dict):
        return value
    kept = {name: each for name, each in value.items() if name not in _NEVER_STORED or _is_stand_in(each)}
    return kept | {name: _without_credentials(kept[name]) for name in (_EXTRA_BODY, "mcp_servers") if name in kept}


def _is_stand_in(value: Any) -> bool:
    return isinstance(value, str) and STAND_IN.fullmatch(value) is not None


def thinking_budget(settings: Any) -> int:
    match body_of(settings):
        case {"thinking": {"budget_tokens": int(budget)}}:
            return max(0, budget)
    return 0


def asks_for_reasoning(settings: Any) -> bool:
    match body_of(settings):
        case {"thinking": {"type": "disabled"}} | {"reasoning_effort": "none"} | {"reasoning": {"effort": "none"}}:
            return False
        case {"thinking": dict()} | {"reasoning_effort": str()} | {"reasoning": dict()}:
            return True
    return False
