"""Refuses params that are wrong whatever the session holds. Every operation starts here, from any front door."""

from functools import cache
from typing import Any

import msgspec
from msgspec.structs import FieldInfo, fields

from sidecar.errors import Refusal
from sidecar_protocol import context, sessions
from sidecar_protocol.common import Wire

# Fields that exclude each other, and whether one of them must be given.
_ALTERNATIVES: dict[type[Wire], tuple[tuple[str, ...], bool]] = {
    sessions.PinParams: (("text", "item_id"), True),
    sessions.RewindParams: (("to_turn", "before_item", "to_revision"), True),
    sessions.ForkParams: (("to_turn", "before_item"), False),
    context.ReportParams: (("usage", "error"), True),
}
_HOSTS_JSON = ("messages", "info", "system", "tools", "settings", "usage", "error", "options", "arguments")
"""The dialect, the configuration or the tool checks these."""


def check(params: Wire) -> None:
    """Holds each field to its declared bounds, which building a struct does not. A session id becomes a path."""
    for field in _plain_fields(type(params)):
        try:
            msgspec.convert(msgspec.to_builtins(getattr(params, field.name)), field.type)
        except msgspec.ValidationError as error:
            raise Refusal("invalidParams", f"{field.encode_name}: {error}.", field=field.encode_name) from None
    names, needs_one = _ALTERNATIVES.get(type(params), ((), False))
    given = sum(getattr(params, name) is not None for name in names)
    if given > 1 or (needs_one and not given):
        *others, last = (field.encode_name for field in _fields(type(params)) if field.name in names)
        raise Refusal(
            "invalidParams", f"Give {'exactly' if needs_one else 'at most'} one of {', '.join(others)} and {last}."
        )


_fields: Any = cache(fields)


def _plain_fields(kind: type[Wire]) -> list[FieldInfo]:
    return [field for field in _fields(kind) if field.name not in _HOSTS_JSON]
