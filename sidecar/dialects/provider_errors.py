"""Reads a provider's error: what was too large and by which limit, or what it found wrong and where."""

import re
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct

from sidecar.dialects.content import as_text

Cause = Literal["overflow", "bytes", "images", "reasoning", "rate_limit", "other"]
Suspect = Literal["vision", "media", "reasoning", "fields", "calls", "roles", "text"]
Path = tuple[str | int, ...]


class Diagnosis(Struct, frozen=True):
    """What an error means. `limit` and `requested` are tokens, bytes or images, as the cause has it.

    `includes_output` says that the provider held input plus reserved output against `limit`. `requested` is then
    that sum.
    """

    cause: Cause
    limit: int | None = None
    requested: int | None = None
    includes_output: bool = False

    @property
    def is_about_size(self) -> bool:
        """Whether the request was too large, be it only for the allowance of a whole minute."""
        if self.cause == "rate_limit":
            return 0 < (self.limit or 0) < (self.requested or 0)
        return self.cause in ("overflow", "bytes", "images")


class Complaint(Struct, frozen=True):
    """A refusal that the history may have caused. `suspects` are what its `text` speaks of, likeliest first.

    `is_filtered` says that a content filter objects to what the request says, and not to its form.
    """

    text: str
    suspects: tuple[Suspect, ...] = ()
    is_filtered: bool = False


_READ_CHARACTERS = 8_000
"""Of each end of the body. Some servers quote the whole request in their error."""
_N = r"(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?!\d)"
_OUTPUT_CAP = r"maximum tokens you requested|maximum allowed number of output tokens|range of max_\w*tokens"
_ONE_ATTACHMENT = r"(?:image|pdf|document|file)\w*(?: size| file| data)?(?: is)? (?:exceeds|too (?:large|big))"

# The first match decides. Rate limits and output caps come before overflow, because they too speak of tokens.
_CAUSES: tuple[tuple[Cause, str], ...] = (
    ("reasoning", r"bound to a different conversation|invalid .?signature.? in .?(?:redacted_)?thinking"),
    ("rate_limit", r"per (?:min|day|hour)|\(tp[md]\)|rate.?limit|throttl|please wait before|too many requests|quota"),
    ("other", rf"{_OUTPUT_CAP}|string_above_max_length"),
    ("images", r"many-image|too many images|too much media|(?:maximum|number) (?:of )?(?:\d+ )?images|\d+ image\(?s"),
    ("other", _ONE_ATTACHMENT),
    (
        "overflow",
        r"context.length.exceeded|exceed_context_size|exceeds? (?:the )?(?:available |model's )?context"
        r"|maximum context length|context length is only|(?:longer|greater) than the (?:model's )?context length"
        r"|input tokens exceed|(?:prompt|input) (?:is )?too long|too many input tokens|input token count.{0,30}exceeds"
        r"|maximum allowed input length|reduce the length of the messages|maximum prompt length"
        r"|token count.{0,30}exceeds the limit|exceeds the limit of \d+(?![\d.]| ?(?:[km]i?b|bytes))"
        r"|exceed\w* (?:[\w']+ ){0,3}token limit|token limit (?:is |was )?exceeded|context.window.exceed"
        r"|maximum model length|max_model_len|range of input length|(?:prompt|input) exceeds (?:the )?max\w* length"
        r"|too many (?:total text )?(?:tokens|bytes)|configured context size"
        r"|context (?:size|window|length) (?:has been )?exceeded"
        r"|inputs. tokens \+ .max_new_tokens|inputs. must have less than|tokens_limit_reached|max_prompt_tokens"
        r"|(?:conversation|context|messages?) (?:is |are )?too long",
    ),
    ("bytes", r"request_too_large|(?:entity|payload|body) (?:is )?too large|payload size exceeds"),
)
# An overflow in other words: one sentence that names the input, its size and an excess.
_OVERFLOW_PARTS = (
    r"\b(?:prompt|input|context|message)s?\b",
    r"\btokens\b|token (?:count|limit)|(?:prompt|input|context) length",
    r"exceed|overflow|(?:longer|larger|more) than|supports? up to|too (?:long|large)",
)
_LIMITS: dict[Cause, tuple[str, ...]] = {
    "overflow": (
        rf"n_ctx\W{{1,5}}{_N}",
        rf"\d(?: tokens)? > {_N}",
        rf"(?:context|maximum prompt|allowed input) (?:length|size|window)(?: is only| is| of)? \(?{_N}",
        rf"(?:limit of|token limit:|tokens allowed) \(?{_N}",
        rf"{_N} maximum context length",
        rf"(?:supports? up to|the maximum length(?: of)?|tokens limit|window limit) \(?{_N}",
        rf"(?:model length of|max_model_len\W{{1,3}}|should be \[\d, ?|must be <=|must have less than|max size:) ?{_N}",
    ),
    "images": (
        rf"(?:at most|maximum(?: of)?|more than|up to) {_N} image",
        rf"images > {_N}",
        rf"(?:allowed|limit|max)\D{{1,12}}{_N}(?! pixels)",
    ),
    "bytes": (rf"{_N} bytes",),
    "rate_limit": (rf"limit:? {_N}", rf"{_N} input tokens per min"),
}
_REQUESTED = (
    rf"n_prompt_tokens\W{{1,5}}{_N}",
    rf"{_N} (?:tokens|images) >",
    rf"(?:requested|resulted in|contains|request has|you passed|token count(?: of| is)?|input length)"
    rf":? (?:about )?\(?{_N}(?! output)",
    rf"(?:request|input) \({_N} tokens\)",
    rf"{_N} input tokens",
    rf"prompt (?:\(length|has) {_N}",
)
_INPUT_PLUS_OUTPUT = rf"{_N} \+ {_N} >"
_NAMES_OUTPUT = r"in the (?:completion|output)|\d output tokens|max_tokens.{0,3} exceed"
_MEGABYTES = r"(\d{1,4}) ?mi?b\b"

# Several providers send these with status 400 too. A web page comes from a gateway, which has read no message.
_NOT_THE_HISTORY = (
    r"api.?key|authenticat|unauthori[sz]ed|permission|credential|credit|billing|balance|payment|subscription"
    r"|usage limit|organization|account|(?:location|region|country)\b.{0,40}not supported"
    r"|overloaded|unavailable|timed? ?out|internal (?:server )?error|server_error|try again later|temporar"
    r"|model.not.(?:found|supported)|(?:invalid|unknown|unsupported|no such|valid) model|no models? loaded"
    r"|model\b.{0,80}(?:not found|not exist|decommissioned|deprecated|is invalid)|not support tools"
    r"|\btools\W{1,3}\d|tool.choice|invalid schema|tool names must|max_\w*tokens|budget_tokens|temperature|top_[pk]"
    r"|reasoning.effort|response_format|stream_options|anthropic-(?:beta|version)|unrecognized request argument"
    r"|generation.?config|safety.?settings|thinking.?(?:budget|level|config)|maxoutputtokens"
    rf"|unsupported.parameter|{_OUTPUT_CAP}|\A[^<]{{0,30}}<(?:!doctype )?html"
)
_FILTER = (
    r"content.(?:filter|management|policy|moderation|exists risk)|inappropriate|flagged|data.?inspection.?failed"
    r"|(?:sensitive|unsafe|prohibited).content|considered high risk"
)
_FILTERED_REPLY = r"output (?:blocked|data may contain)"
_SUSPECTS: dict[Suspect, str] = {
    "fields": r"extra (?:inputs|fields)|extra_forbidden|additional propert|(?:unknown|unexpected|unrecognized) "
    r"(?:field|parameter|name|key|propert)|propert.{1,60}unsupported",
    "vision": r"(?:not|n't|endpoints found that) support (?:image|vision|multi-?modal)"
    r"(?!\w*(?:/| format| type))|image(?:_url| inputs?| content|s) (?:is|are) (?:not|only) supported"
    r"|not a multi-?modal|unknown variant .image_url",
    "media": r"image|vision|multi-?modal|\bpdf|document|media.type|mime|base64|audio|video|file.(?:id|data)"
    r"|while downloading",
    "reasoning": r"thinking|reasoning|signature|encrypted|thought|\brs_",
    "roles": r"alternate|(?:unexpected|expected last) role|successive|system message must",
    "calls": r"tool.?(?:call|use|result)|function|call.id|arguments",
    "text": rf"{_FILTER}|above_max_length|too long",
}
_IN_A_MESSAGE = (
    r"\b(?:messages|input|contents)\W{1,4}\d|encrypted.content|(?:invalid|support\w*).image|image.url"
    r"|while downloading"
)
_MESSAGE_PATH = r"""\b(?:messages|input|contents)(?:\.|\[|\\?['"], ?)\d"""
# What an error quotes from the conversation, where any word can occur: a URL, a tool's name, a file's name.
_QUOTED = re.compile(
    r"""https?://[^\s'"`\\<>]+"""
    r"""|\b((?:function|tool)(?:[ _]?(?:call|use|name|response|result))?:? )\\?[`'"][\w:.-]{1,200}\\?[`'"]"""
    r"|(?<![\w/-])[\w/-]{1,200}(?=\.(?:pdf|png|jpe?g|gif|webp|txt|csv|docx?|xlsx?)\b)"
)
_IDENTIFIER = re.compile(r"\w+(?:-\w+)*")
_COMPOUND = re.compile(r"[_-]|[a-z][A-Z]")
_REFUSAL = r"invalid.request|bad.?request|validation|\b400\b"
# OpenRouter finds no endpoint for images, OpenAI no stored item, and llama.cpp fails on what it cannot render.
_MISFILED = r"support\w* image|image input|item with id|roles must alternate|parse tool call arguments"
_PATH_STEP = r"\[\d{1,6}\]|\.[\w-]{1,40}|['\"]?, ?['\"]?[\w-]{1,40}"


def diagnose(status: int | None, body: Any) -> Diagnosis:
    text = _own_words(_text_of(body))
    cause = _cause(status, text)
    if cause not in _LIMITS:
        return Diagnosis(cause)
    limit = _first_number(_LIMITS[cause], text)
    if cause == "bytes":
        megabytes = _first_number((_MEGABYTES,), text)
        return Diagnosis(cause, limit or (megabytes and megabytes * 1_000_000))
    if cause == "images" and "many-image" in text:
        return Diagnosis(cause, 20)
    if cause == "rate_limit" and not re.search(r"token|\(tp[md]\)", text):
        return Diagnosis(cause)
    if cause != "overflow":
        return Diagnosis(cause, limit, _first_number(_REQUESTED, text))
    if both := re.search(_INPUT_PLUS_OUTPUT, text):
        return Diagnosis(cause, limit, _number(both[1]) + _number(both[2]), includes_output=True)
    includes_output = re.search(_NAMES_OUTPUT, text) is not None
    requested = _first_number(_REQUESTED, text)
    if requested and (output := _first_number((rf"{_N} output tokens",), text)):
        requested += output
    return Diagnosis(cause, limit, requested, includes_output)


def complaint_in(status: int | None, body: Any) -> Complaint | None:
    """None if no change to the history can help, as with a key, a quota, an outage or a setting of the request."""
    text = _text_of(body)
    words = _own_words(text)
    cause, names_message = _cause(status, words), re.search(_IN_A_MESSAGE, words)
    if cause == "reasoning":
        return Complaint(text, ("reasoning",))
    if is_unexplained(status, body):
        return Complaint("")
    if cause != "other" or (re.search(_NOT_THE_HISTORY, words) and not names_message):
        return None
    suspects = tuple(suspect for suspect, pattern in _SUSPECTS.items() if re.search(pattern, words))
    if status in (None, 200):  # In a stream.
        is_refusal = bool(names_message or suspects or re.search(_REFUSAL, words))
    else:
        is_refusal = status in (400, 413, 415, 422) or (
            status in (404, 500) and re.search(_MISFILED, words) is not None
        )
    is_filtered = bool(re.search(_FILTER, words)) and not re.search(_FILTERED_REPLY, words)
    return Complaint(text, suspects, is_filtered) if is_refusal else None


def without_names(body: Any, tool_names: Collection[str]) -> str:
    """The error's text without these names, however it quotes them. One that is a plain word may be its own."""
    names = {part for name in tool_names for part in _IDENTIFIER.findall(name) if _COMPOUND.search(part)}
    return _IDENTIFIER.sub(lambda found: "_" if found[0] in names else found[0], _text_of(body))


def may_be_mended(status: int | None, body: Any) -> bool:
    """Whether another request for the same conversation might be accepted."""
    return diagnose(status, body).is_about_size or complaint_in(status, body) is not None


def is_unexplained(status: int | None, body: Any) -> bool:
    """Whether it is a bare 400, which the SDKs word as "400 status code (no body)" or "Error code: 400"."""
    text = _text_of(body).strip().lower()
    return status == 400 and (text in ("", "{}", "null", "error code: 400") or "(no body)" in text)


def path_in(text: str, array_field: str) -> Path:
    """Reads `messages.3.content.0`, `input[3].content[0]`, a validator's `["messages", 3]` or "message at index 3"."""
    text = text.replace("\\", "")
    if found := re.search(rf"\b{array_field}((?:\.\[|\.|\[|['\"], ?)\d{{1,6}}\b\]?(?:{_PATH_STEP}){{0,12}})", text):
        return tuple(int(step) if re.fullmatch(r"[0-9]+", step) else step for step in re.findall(r"[\w-]+", found[1]))
    found = re.search(r"message (?:at )?(?:index|position) (\d{1,6})", text, re.IGNORECASE)
    return (int(found[1]),) if found else ()


def _text_of(body: Any) -> str:
    text = as_text(body)
    if len(text) > 2 * _READ_CHARACTERS:
        text = f"{text[:_READ_CHARACTERS]} {text[-_READ_CHARACTERS:]}"
    return text.replace("\\u003e", ">")  # Go's JSON encoder, in a body that was passed on as a string.


def _own_words(text: str) -> str:
    """The text in lower case, without what it quotes: `get_account` says nothing about an account."""
    return _QUOTED.sub(r"\1_", text.lower())


def _cause(status: int | None, text: str) -> Cause:
    if status == 429:
        return "rate_limit"
    if status in (401, 402, 403):
        return "other"
    for cause, pattern in _CAUSES:
        # No rate limit is about one message, but a validator that names one may quote it.
        if re.search(pattern, text) and not (cause == "rate_limit" and re.search(_MESSAGE_PATH, text)):
            return cause
    if _reads_as_overflow(text):
        return "overflow"
    if status == 413:
        return "bytes"
    return "overflow" if is_unexplained(status, text) else "other"  # As Cerebras answers an overflow.


def _reads_as_overflow(text: str) -> bool:
    if re.search(_NOT_THE_HISTORY, text) or re.search(_IN_A_MESSAGE, text):
        return False
    return any(all(re.search(part, each) for part in _OVERFLOW_PARTS) for each in re.split(r"""\. |["']""", text))


def _first_number(patterns: tuple[str, ...], text: str) -> int | None:
    found = next(filter(None, (re.search(pattern, text) for pattern in patterns)), None)
    return (_number(found[1]) or None) if found else None


def _number(digits: str) -> int:
    return int(digits.replace(",", ""))
