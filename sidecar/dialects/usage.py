"""Reads the size of the prompt, and what was billed, from any provider's usage object.

It goes by the fields and not by the dialect, since a gateway passes on the usage of the provider behind it.
"""

from typing import Any

from sidecar.dialects.interface import Json
from sidecar_protocol.common import Reported

# Each row is the field that marks a format, and then the cached tokens that this field leaves out.
_FORMATS = (
    ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),  # Anthropic; Responses has the first
    ("inputTokens", "cacheWriteInputTokens", "cacheReadInputTokens"),  # Bedrock's Converse
    ("inputTokenCount", "cacheWriteInputTokenCount", "cacheReadInputTokenCount"),  # Bedrock's invocation metrics
    ("promptTokenCount",),  # Gemini
    ("prompt_token_count",),  # Gemini's Python SDK
    ("total_input_tokens",),  # Gemini's Interactions
    ("prompt_eval_count",),  # Ollama
    ("prompt_n", "cache_n"),  # llama.cpp's timings
)
# The first of each that is there counts. They are also looked for among the details of the input.
_CACHED = (
    *("cache_read_input_tokens", "cacheReadInputTokens", "cacheReadInputTokenCount", "cached_tokens", "cache_n"),
    *("cachedContentTokenCount", "cached_content_token_count", "total_cached_tokens", "prompt_cache_hit_tokens"),
)
_WRITTEN = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cacheWriteInputTokenCount", "cache_write_tokens")
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "outputTokenCount", "eval_count", "predicted_n"),
    *("candidatesTokenCount", "candidates_token_count", "total_output_tokens"),
)
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count", "total_thought_tokens")  # Gemini's output leaves them out.
_DETAILS = ("prompt_tokens_details", "input_tokens_details")
_WRAPPERS = ("usage", "usageMetadata", "usage_metadata")
_SAMPLINGS = ("message", "fallback_message")
"""Anthropic's iterations that read the conversation. An advisor's or a compaction's have a prompt of their own."""


def input_tokens(usage: Json) -> int | None:
    """Returns the size of the prompt, cached tokens included, or None."""
    usage = _inner(usage, _WRAPPERS) or usage
    if chat_total := _count(usage.get("prompt_tokens")):
        return chat_total
    if isinstance(iterations := usage.get("iterations"), list):
        samplings = [each for each in iterations if isinstance(each, dict) and each.get("type") in _SAMPLINGS]
        usage = samplings[-1] if samplings else usage
    server_use = usage.get("server_tool_use")
    if isinstance(server_use, dict) and any(server_use.values()):
        return None  # The sum over several samplings.
    counts = ([_count(usage.get(key)) for key in keys] for keys in _FORMATS)
    totals = (sum(filter(None, each)) for each in counts if each[0] is not None)
    return next(filter(None, totals), None)


def reported_in(usage: Json) -> Reported | None:
    """Returns a call's figures, or None if the size of its prompt is not among them."""
    if not (size := input_tokens(usage)):
        return None
    usage = _inner(usage, _WRAPPERS) or usage
    fields = _inner(usage, _DETAILS) | usage
    cached, written, output, thoughts = (
        next(filter(None, (_count(fields.get(key)) for key in keys)), 0)
        for keys in (_CACHED, _WRITTEN, _OUTPUT, _THOUGHTS)
    )
    written, hour = min(written, size), min(for_an_hour(usage), written, size)
    return Reported(size, min(cached, size), written, output + thoughts, cache_write_hour=hour)


def for_an_hour(usage: Json) -> int:
    """Returns the tokens that were written to Anthropic's one-hour cache."""
    return _count(_inner(usage, ("cache_creation",)).get("ephemeral_1h_input_tokens")) or 0


def _inner(usage: Json, keys: tuple[str, ...]) -> Json:
    return next((inner for key in keys if isinstance(inner := usage.get(key), dict)), {})


def _count(value: Any) -> int | None:
    """None unless the value is a plausible count."""
    return int(value) if type(value) in (int, float) and 0 <= value < 2**40 else None
