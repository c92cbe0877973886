"""Which model follows which rule."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from sidecar.errors import Refusal
from sidecar_protocol.common import DialectName, Natural, Positive

_MB = 1_000_000


class ModelFacts(Struct, frozen=True, forbid_unknown_fields=True):
    """Configuration can override each field, per model."""

    context_window: Positive | None = None
    """Only ever configured. The proxy takes it over what it would look up."""
    reasoning: Literal["bound", "turn", "free"] = "free"
    """`bound`: a thinking block is valid only while all that precedes it is unchanged.
    `turn`: the open turn must keep the thinking that it opened with."""
    strict_roles: bool = False
    """Roles must alternate, system text comes only first, and no user message follows a tool result."""
    needs_reasoning_content: bool = False
    """A chat reply must have the field `reasoning_content`, if only an empty one."""
    needs_thought_signatures: bool = False
    """The first call of a Gemini reply must have a signature, if only the placeholder."""
    chat_cache_markers: bool = False
    """Behind a Chat Completions gateway, it caches only up to a `cache_control` marker."""
    provider_body_bytes: Positive | None = None
    max_images: Natural | None = None
    many_images: Natural | None = None
    """A request with more images than this may hold none with a side over `many_images_side` pixels."""
    many_images_side: Positive = 2000
    image_cost: Literal["tiles", "patches"] = "tiles"
    image_base_tokens: Natural = 85
    image_tile_tokens: Natural = 170
    image_patch_side: Positive = 32
    image_max_side: Positive = 2048
    image_max_patches: Positive = 1536
    image_patch_tokens: Annotated[float, Meta(gt=0, le=1000)] = 1.0
    page_tokens: Natural = 2000
    """One page of a document, its text and its picture together."""


_CLAUDE: dict[str, Any] = {
    "reasoning": "turn",
    "chat_cache_markers": True,
    "provider_body_bytes": 32 * _MB,
    "max_images": 100,
    "many_images": 20,
    "image_cost": "patches",
    "image_patch_side": 28,
    "image_max_side": 1568,
    "image_max_patches": 1568,
    "page_tokens": 3800,
}
_GEMINI: dict[str, Any] = {
    "provider_body_bytes": 20 * _MB,
    "needs_thought_signatures": True,
    "image_base_tokens": 1120,
    "image_tile_tokens": 0,
    "page_tokens": 560,
}
_GEMINI_2: dict[str, Any] = {
    "needs_thought_signatures": False,
    "image_cost": "patches",
    "image_patch_side": 768,
    "image_max_side": 3072,
    "image_patch_tokens": 258,
    "page_tokens": 258,
}
_FAMILY = r"claude-(?:opus|sonnet|haiku)-"
_END = r"(?!\d)"  # Keeps the date in `claude-opus-4-20250514` from being read as a minor version.
_FROM_6 = rf"(?:[6-9]|[1-9]\d){_END}"

# Every row whose pattern is found in the name applies, later rows over earlier ones. In the name, dots, colons and
# underscores have become dashes, so one pattern serves `anthropic/claude-opus-4.5` and Bedrock's ids alike.
_TABLE: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"gpt-|(?:^|/)o\d|codex", {"provider_body_bytes": 50 * _MB, "max_images": 500}),
    (r"gpt-4o-mini", {"image_base_tokens": 2833, "image_tile_tokens": 5667}),
    (r"gpt-5", {"image_base_tokens": 70, "image_tile_tokens": 140}),
    (rf"gpt-5-[2-9]{_END}|gpt-{_FROM_6}", {"image_cost": "patches", "image_patch_tokens": 1.2}),
    (rf"gpt-5-[4-9]{_END}|gpt-{_FROM_6}", {"image_max_side": 6000, "image_max_patches": 10_000}),
    (r"(?:gpt-4-1|gpt-5|o4)-mini", {"image_cost": "patches", "image_patch_tokens": 1.72}),
    (r"(?:gpt-4-1|gpt-5)-nano", {"image_cost": "patches", "image_patch_tokens": 2.46}),
    (r"gemini", _GEMINI),
    (r"gemini-[12](?!\d)", _GEMINI_2),
    (r"(?:mi|magi|mini|code|dev)stral|[mp]ixtral|gemma|llama-?2(?!\d)", {"strict_roles": True}),
    (r"deepseek(?!-coder|.*distill)|kimi-k(?:2-thinking|2-[5-9]|[3-9])|mimo-v", {"needs_reasoning_content": True}),
    (r"claude", _CLAUDE),
    (
        rf"{_FAMILY}(?:4-[7-9]{_END}|5{_END}|{_FROM_6})|claude-(?:fable|mythos)",
        {"image_max_side": 2576, "image_max_patches": 4784},
    ),
    (
        rf"{_FAMILY}(?:5-[5-9]{_END}|{_FROM_6})|claude-(?:fable|mythos)-(?:5-[1-9]{_END}|{_FROM_6})",
        {"reasoning": "bound"},
    ),
    (r"anthropic-claude|bedrock/.*claude", {"provider_body_bytes": 20 * _MB}),
    (r"claude[\w-]*@|vertex[\w-]*/.*claude", {"provider_body_bytes": 30 * _MB}),
)
_LONGEST_NAME = 300


def facts_for(model: str, dialect: DialectName, overrides: Mapping[str, Any]) -> ModelFacts:
    known = _known_facts(model[-_LONGEST_NAME:], dialect)
    if not overrides:
        return known
    try:
        return msgspec.convert(msgspec.structs.asdict(known) | dict(overrides), ModelFacts)
    except msgspec.ValidationError as error:
        raise Refusal("invalidParams", f"The configured facts of the model {model!r} are wrong: {error}.") from None


@lru_cache(maxsize=256)
def _known_facts(model: str, dialect: DialectName) -> ModelFacts:
    name = re.sub(r"[._:]", "-", model.lower())
    # An unknown name on a maker's own API is likely an alias of one of its models.
    facts = dict({"anthropic": _CLAUDE, "gemini": _GEMINI}.get(dialect, {}))
    for pattern, row in _TABLE:
        if re.search(pattern, name):
            facts |= row
    return ModelFacts(**facts)
