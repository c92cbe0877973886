"""JSON out, with the SDKs' pydantic objects at any depth, and JSON in, with what a later daemon may add."""

import json
from collections import UserString
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw, inspect

Value = TypeVar("Value")

# msgspec takes only the exact types. The base's own method gives the value, whatever a subclass prints.
_SCALARS: tuple[tuple[type, Callable[[Any], object]], ...] = (
    (str, str.__str__),
    (UserString, str),
    (int, int.__int__),
    (float, float.__float__),
    (bytes, bytes.__bytes__),
)


def encode(value: object) -> bytes:
    read: dict[Iterator[object], object] = {}  # An iterator can be read only once, and there may be two attempts.

    def convert(each: object) -> object:
        if not isinstance(each, Iterator):
            return _convert(each)
        if each not in read:
            read[each] = _convert(each)
        return read[each]

    try:
        return msgspec.json.encode(value, enc_hook=convert)
    except UnicodeEncodeError:
        # A tool's output may hold lone surrogates. The standard library escapes them, and the daemon replaces them.
        return json.dumps(msgspec.to_builtins(value, enc_hook=convert), allow_nan=False).encode()


def raw(value: object) -> Raw:
    return Raw(encode(value))


def plain(value: object) -> Any:
    return msgspec.json.decode(encode(value))


def decode(data: Raw, kind: type[Value]) -> Value:
    """Lets through a value that a `Literal` does not list yet, such as a new kind of change."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        if "Invalid enum value" not in str(error):
            raise
        try:
            return cast(Value, _unchecked(msgspec.json.decode(data), inspect.type_info(kind)))
        except TypeError:
            raise error from None


def _unchecked(value: Any, shape: inspect.Type) -> Any:
    match shape, value:
        case inspect.UnionType(types=(first, *_)), _:  # The protocol's unions are all `X | None`.
            return _unchecked(value, first)
        case inspect.StructType(cls=struct, fields=fields), dict():
            given = (field for field in fields if field.encode_name in value)
            return struct(**{field.name: _unchecked(value[field.encode_name], field.type) for field in given})
        case inspect.ListType(item_type=item), list():
            return [_unchecked(each, item) for each in value]
        case inspect.VarTupleType(item_type=item), list():
            return tuple(_unchecked(each, item) for each in value)
        case inspect.TupleType(), list():
            return tuple(value)
    return value


def _convert(value: Any) -> object:
    if hasattr(value, "model_dump"):
        # As the SDKs send their own objects: only what the provider set, less what they parsed from it.
        parsed = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=parsed, warnings=False)
    if isinstance(value, Raw):
        return json.loads(bytes(value))
    for kind, exact in _SCALARS:
        if isinstance(value, kind):
            return exact(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
