"""Which model follows which rule."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from sidecar_protocol.common import DialectName


class ModelFacts(Struct, frozen=True, forbid_unknown_fields=True):
    """Configuration can override each field, per model."""

    reasoning: Literal["bound", "free"] = "free"
    """`bound`: a thinking block is valid only while all that precedes it is unchanged."""
    strict_roles: bool = False
    provider_body_bytes: int | None = None
    max_images: int | None = None
    image_cost: str = "tiles"


def facts_for(model: str, dialect: DialectName, overrides: Mapping[str, Any]) -> ModelFacts:
    raise NotImplementedError
