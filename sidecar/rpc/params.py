"""Decodes params and results into their types."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, inspect

from sidecar_protocol.options import Options
from sidecar_protocol.sessions import OpenParams

Value = TypeVar("Value")

_shape_of: Callable[[Any], inspect.Type] = cache(inspect.type_info)
_TABLE_OPTIONS = {field.encode_name for field in msgspec.structs.fields(Options) if field.default_factory is dict}


def decode(raw: Raw, kind: type[Value]) -> Value:
    """Takes `[]` for `{}`, as Lua has one empty table for both. Raises `msgspec.ValidationError`."""
    try:
        value = msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        if "got `array`" not in str(error):
            raise
        value = msgspec.json.decode(_with_objects(raw, _shape_of(kind)), type=kind)
    if isinstance(value, OpenParams) and value.options:  # Untyped on the wire, since any subset may be given.
        value.options.update({name: {} for name in _TABLE_OPTIONS if value.options.get(name) == []})
    return value


def _with_objects(raw: Raw, shape: inspect.Type) -> Raw:
    """`raw` with `{}` for each `[]` where `shape` has an object. The host's own JSON is copied as it is."""
    shapes = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
    opener = bytes(memoryview(raw)[:1])
    for each in shapes:
        mended: Any
        if opener == b"[" and isinstance(each, inspect.StructType | inspect.DictType):
            return raw if bytes(raw)[1:-1].strip() else Raw(b"{}")
        if opener == b"{" and isinstance(each, inspect.StructType):
            fields = {field.encode_name: field.type for field in each.fields}
            members = msgspec.json.decode(raw, type=dict[str, Raw])
            mended = {name: _with_objects(members[name], fields[name]) for name in members if name in fields}
        elif opener == b"[" and isinstance(each, inspect.ListType | inspect.VarTupleType):
            mended = [_with_objects(item, each.item_type) for item in msgspec.json.decode(raw, type=list[Raw])]
        else:
            continue
        return Raw(msgspec.json.encode(mended))
    return raw
