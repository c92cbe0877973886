"""A request's settings: which may be stored, which a summary call repeats, and how an SDK would send them.

These go by the name and not by the dialect, since a gateway takes one provider's fields in another's format.
"""

import re
from typing import Any

from msgspec import DecodeError, Raw
from msgspec.json import decode, encode

from sidecar.dialects.spelling import field, key_in, spellings

OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# They would replace the request, continue a stored one, or make the answer something other than one piece of prose.
_UNFIT_SETTINGS = frozenset(
    {"model", "messages", "input", "system", "tools", *OUTPUT_CAPS}
    | {"previous_response_id", "conversation", "background", "stream", "stream_options", "n", "stop", "stop_sequences"}
    | {"response_format", "output_format", "prediction", "modalities", "audio"}
    | {"grammar", "json_schema", "format", "structured_outputs", "n_predict", "continue_final_message"}
    | {"guided_json", "guided_choice", "guided_regex", "guided_grammar"}
    | {"compaction", "thread", "fallback_credit_token", "background_options"}
    | spellings("contents", "systemInstruction", "cachedContent", "continuationToken", "maxOutputTokens")
    | spellings("candidateCount", "stopSequences", "responseFormat", "responseMimeType", "responseModalities")
    | spellings("responseSchema", "responseJsonSchema", "speechConfig", "imageConfig")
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


def fit_settings(settings: Any) -> Any:
    """The settings of a request, without those that a summary call must not repeat."""
    if not isinstance(settings, dict):
        return settings
    fit = {name: value for name, value in settings.items() if name not in _UNFIT_SETTINGS}
    for name in ("text", "output_config"):
        if isinstance(fit.get(name), dict):
            fit[name] = {inner: value for inner, value in fit[name].items() if inner != "format"}
    if (name := key_in(fit, "generationConfig")) in fit:
        fit[name] = fit_settings(fit[name])
    if str(field(fit, "toolConfig", "functionCallingConfig", "mode")).upper() == "ANY":
        del fit[key_in(fit, "toolConfig")]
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
    budget = field(_thinking_config(settings), "thinkingBudget")
    return max(0, budget) if isinstance(budget, int) else 0


def asks_for_reasoning(settings: Any) -> bool:
    match body_of(settings):
        case {"thinking": {"type": "disabled"}} | {"reasoning_effort": "none"} | {"reasoning": {"effort": "none"}}:
            return False
        case {"thinking": dict()} | {"reasoning_effort": str()} | {"reasoning": dict()}:
            return True
    return _thinking_config(settings) is not None and field(_thinking_config(settings), "thinkingBudget") != 0


def _thinking_config(settings: Any) -> Any:
    """Gemini's, from a request's body or from the flat `config` of its SDKs."""
    return field(field(settings, "generationConfig") or settings, "thinkingConfig")
