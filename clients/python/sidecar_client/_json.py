"""The host's values as JSON: plain data, with the SDKs' pydantic objects at any depth."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        # A tool's output may hold lone surrogates. The standard library escapes them, and the daemon replaces them.
        return json.dumps(msgspec.to_builtins(value, enc_hook=_convert), allow_nan=False).encode()


def raw(value: object) -> Raw:
    return Raw(encode(value))


def plain(value: object) -> Any:
    return msgspec.json.decode(encode(value))


def _convert(value: Any) -> object:
    if hasattr(value, "model_dump"):
        # As the SDKs send their own objects: only what the provider set, less what they parsed from it.
        parsed = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=parsed, warnings=False)
    if isinstance(value, Raw):
        return json.loads(bytes(value))
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


_encoder = msgspec.json.Encoder(enc_hook=_convert)
