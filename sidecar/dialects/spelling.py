"""Reads Google's JSON, where each field has two names: the API writes `inlineData`, and takes `inline_data` too."""

import re
from functools import cache
from typing import Any

from sidecar.dialects.interface import Json


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def spellings(*names: str) -> frozenset[str]:
    """Both names of each field."""
    return frozenset((*names, *map(_snake_case, names)))


def key_in(holder: Json, name: str) -> str:
    """The name under which `holder` has the field, or else `name`."""
    return _snake_case(name) if holder.get(name) is None and _snake_case(name) in holder else name


def field(holder: Any, *path: str) -> Any:
    """The value at a path of fields. None if it is absent."""
    for name in path:
        holder = holder.get(key_in(holder, name)) if isinstance(holder, dict) else None
    return holder
