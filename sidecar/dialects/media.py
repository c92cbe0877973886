"""What images and documents cost, and how many a request may hold."""

from collections.abc import Sequence
from math import ceil

from sidecar.dialects.models import ModelFacts
from sidecar.history.items import Media

_ASSUMED_SIZE = (2048, 1024)
"""For an image behind a URL or a file id: a full screen."""
_ASSUMED_PAGES = 3
_TILE_SIDE, _TILED_SHORT_SIDE = 512, 768


def media_tokens(media: Media, facts: ModelFacts) -> int:
    if media.kind == "document":
        return (media.pages or _ASSUMED_PAGES) * facts.page_tokens
    width, height = (media.width, media.height) if media.width and media.height else _ASSUMED_SIZE
    scale = min(1, facts.image_max_side / max(width, height))
    if facts.image_cost == "patches":
        patches = _squares(width * scale, height * scale, facts.image_patch_side)
        return ceil(min(patches, facts.image_max_patches) * facts.image_patch_tokens)
    if media.detail == "low":
        return facts.image_base_tokens
    scale = min(scale, _TILED_SHORT_SIDE / min(width, height))
    return facts.image_base_tokens + facts.image_tile_tokens * _squares(width * scale, height * scale, _TILE_SIDE)


def image_limit(facts: ModelFacts, media: Sequence[Media]) -> int | None:
    """How many images a request with these media may hold. None if there is no limit."""
    limits = [facts.max_images]
    if any(max(each.width, each.height) > facts.many_images_side for each in media):
        limits.append(facts.many_images)
    return min((limit for limit in limits if limit is not None), default=None)


def _squares(width: float, height: float, side: int) -> int:
    return ceil(max(1, round(width)) / side) * ceil(max(1, round(height)) / side)
