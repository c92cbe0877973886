"""Reads a provider's error: what was too large, and the limit if the message gives it."""

import re
from typing import Any, Literal

from msgspec import Struct

from sidecar.dialects.content import as_text

Cause = Literal["overflow", "bytes", "images", "reasoning", "rate_limit", "other"]


class Diagnosis(Struct, frozen=True):
    """What an error means. `limit` and `requested` are tokens, bytes or images, as the cause has it.

    `includes_output` says that the provider held input plus reserved output against `limit`. `requested` is then
    that sum.
    """

    cause: Cause
    limit: int | None = None
    requested: int | None = None
    includes_output: bool = False


_READ_CHARACTERS = 8_000
"""Of each end of the body. Some servers quote the whole request in their error."""
_N = r"(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?!\d)"

# The first match decides. Rate limits and output caps come before overflow, because they too speak of tokens.
_CAUSES: tuple[tuple[Cause, str], ...] = (
    ("reasoning", r"bound to a different conversation|invalid .?signature.? in .?(?:redacted_)?thinking"),
    ("rate_limit", r"per (?:min|day|hour)|\(tp[md]\)|rate.?limit|throttl|please wait before|too many requests|quota"),
    ("other", r"maximum tokens you requested|string_above_max_length|maximum allowed number of output tokens"),
    ("images", r"many-image|too many images|too much media|(?:maximum|number) (?:of )?(?:\d+ )?images|\d+ image\(?s"),
    (
        "overflow",
        r"context_length_exceeded|exceed_context_size|exceeds? (?:the )?(?:available |model's )?context"
        r"|maximum context length|context length is only|(?:longer|greater) than the (?:model's )?context length"
        r"|input tokens exceed|(?:prompt|input) (?:is )?too long|too many input tokens|input token count.{0,30}exceeds"
        r"|maximum allowed input length|reduce the length of the messages|maximum prompt length"
        r"|token count.{0,30}exceeds the limit|exceeds the limit of \d+(?![\d.]| ?(?:[km]i?b|bytes))"
        r"|exceeded model token limit|context.window.exceed",
    ),
    ("bytes", r"request_too_large|(?:entity|payload|body) (?:is )?too large|payload size exceeds"),
)
_LIMITS: dict[Cause, tuple[str, ...]] = {
    "overflow": (
        rf"n_ctx\W{{1,5}}{_N}",
        rf"\d(?: tokens)? > {_N}",
        rf"(?:context|maximum prompt|allowed input) (?:length|size|window)(?: is only| is| of)? \(?{_N}",
        rf"(?:limit of|token limit:|tokens allowed) \(?{_N}",
        rf"{_N} maximum context length",
    ),
    "images": (
        rf"(?:at most|maximum(?: of)?|more than|up to) {_N} image",
        rf"images > {_N}",
        rf"(?:allowed|limit|max)\D{{1,12}}{_N}(?! pixels)",
    ),
    "bytes": (rf"{_N} bytes",),
    "rate_limit": (rf"limit:? {_N}",),
}
_REQUESTED = (
    rf"n_prompt_tokens\W{{1,5}}{_N}",
    rf"{_N} (?:tokens|images) >",
    rf"(?:requested|resulted in|contains|request has|you passed|token count(?: of)?|input length)"
    rf":? (?:about )?\(?{_N}(?! output)",
    rf"(?:request|input) \({_N} tokens\)",
    rf"{_N} input tokens",
)
_INPUT_PLUS_OUTPUT = rf"{_N} \+ {_N} >"
_NAMES_OUTPUT = r"in the (?:completion|output)|\d output tokens|max_tokens.{0,3} exceed"
_MEGABYTES = r"(\d{1,4}) ?mi?b\b"


def diagnose(status: int | None, body: Any) -> Diagnosis:
    text = as_text(body).lower()
    if len(text) > 2 * _READ_CHARACTERS:
        text = f"{text[:_READ_CHARACTERS]} {text[-_READ_CHARACTERS:]}"
    text = text.replace("\\u003e", ">")  # Go's JSON encoder, in a body that was passed on as a string.
    cause = _cause(status, text)
    if cause not in _LIMITS:
        return Diagnosis(cause)
    limit = _first_number(_LIMITS[cause], text)
    if cause == "bytes":
        megabytes = _first_number((_MEGABYTES,), text)
        return Diagnosis(cause, limit or (megabytes and megabytes * 1_000_000))
    if cause == "images" and "many-image" in text:
        return Diagnosis(cause, 20)
    if cause != "overflow":
        return Diagnosis(cause, limit, _first_number(_REQUESTED, text))
    if both := re.search(_INPUT_PLUS_OUTPUT, text):
        return Diagnosis(cause, limit, _number(both[1]) + _number(both[2]), includes_output=True)
    includes_output = re.search(_NAMES_OUTPUT, text) is not None
    requested = _first_number(_REQUESTED, text)
    if requested and (output := _first_number((rf"{_N} output tokens",), text)):
        requested += output
    return Diagnosis(cause, limit, requested, includes_output)


def _cause(status: int | None, text: str) -> Cause:
    if status == 429:
        return "rate_limit"
    if found := next((cause for cause, pattern in _CAUSES if re.search(pattern, text)), None):
        return found
    if status == 413:
        return "bytes"
    # Cerebras answers an overflow with a bare 400, which the SDKs word as "400 status code (no body)".
    is_bare = text.strip() in ("", "{}") or "(no body)" in text
    return "overflow" if status == 400 and is_bare else "other"


def _first_number(patterns: tuple[str, ...], text: str) -> int | None:
    found = next(filter(None, (re.search(pattern, text) for pattern in patterns)), None)
    return (_number(found[1]) or None) if found else None


def _number(digits: str) -> int:
    return int(digits.replace(",", ""))
