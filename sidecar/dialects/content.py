"""Content, which is a string or a list of parts in every dialect: how it is read and edited."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Raw
from msgspec.json import Decoder, decode, encode

from sidecar.dialects import markers
from sidecar.dialects.interface import Edit, Json
from sidecar.dialects.media import media_of
from sidecar.history.items import UNIQUE, Item, Kind, Media

TEXT_TYPES = ("text", "input_text", "output_text")
_BASE64 = re.compile(r"data:[^,]{0,200};base64,|(?=.*[A-Z])(?=.*[a-z0-9])[A-Za-z0-9+/_-]{200}")
_BASE64_MIN = 200
_FILE_AS_OPAQUE = 16_000
"""A file inside an unknown block is taken to cost what a large image does, however many bytes it has."""
UNNAMED = "unnamed"
"""Stands for the name of a call that has none."""
_decode_fields = Decoder(dict[str, Raw]).decode


def json_text(value: Any) -> str:
    return encode(value).decode()


def as_text(value: Any) -> str:
    """Turns any value into text, for a field that ought to be a string."""
    return value if isinstance(value, str) else "" if value is None else json_text(value)


def as_object(arguments: str) -> Json:
    """Arguments for a field that must be an object."""
    try:
        value = decode(arguments) if arguments else {}
    except (DecodeError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"input": arguments}


def sendable_arguments(arguments: Any) -> str:
    """A function's arguments as the JSON of an object. Servers parse them, and refuse those that were cut off."""
    text = as_text(arguments)
    with suppress(DecodeError, RecursionError):
        _decode_fields(text)
        return text
    return json_text(as_object(text.strip()))


def as_parts(content: Any, text_type: str = "text") -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": text_type, "text": content}] if content else []


def without(value: Json, *keys: str) -> Json:
    return {key: each for key, each in value.items() if key not in keys}


def read_content(kind: Kind, content: Any, call_id: str | None = None, failed: bool = False) -> Item:
    if not isinstance(content, list):
        return Item(kind, content or "", call_id=call_id, failed=failed)
    texts: list[str] = []
    media: list[Media] = []
    opaque_size = 0
    for part in content:
        if part["type"] in TEXT_TYPES:
            texts.append(part.get("text") or "")
        elif part["type"] == "refusal":
            texts.append(as_text(part.get("refusal")))
        elif found := media_of(part):
            media.append(found)
        else:
            text, size = read_unknown(part)
            texts.append(text)
            opaque_size += size
    return Item(kind, "\n".join(texts), call_id=call_id, failed=failed, media=tuple(media), opaque_size=opaque_size)


def read_verbatim(kind: Kind, value: Json, subject: str | None = UNIQUE) -> Item:
    """Reads something that is no step of the conversation, such as a setting or a list of tools."""
    text, opaque_size = read_unknown(value)
    return Item(kind, text, opaque_size=opaque_size, verbatim=True, subject=subject)


def read_unknown(value: Any) -> tuple[str, int]:
    """Returns an unknown value's JSON without files and ciphertext, and the opaque size of those."""
    opaque_size = 0

    def readable(key: str, each: Any) -> Any:
        nonlocal opaque_size
        if isinstance(each, dict):
            return {k: readable(k, v) for k, v in each.items() if k not in markers.KEYS}
        if isinstance(each, list):
            return [readable(key, element) for element in each]
        if not isinstance(each, str):
            return each
        if key.startswith("encrypted") or key.endswith("signature"):
            opaque_size += len(each)
        elif len(each) >= _BASE64_MIN and _BASE64.match(each[: 2 * _BASE64_MIN]):
            opaque_size += min(len(each), _FILE_AS_OPAQUE)
        else:
            return each
        return "…"

    return json_text(readable("", value)), opaque_size


def edit_content(content: Any, edit: Edit, text_type: str = "text") -> Any:
    """Applies an edit to content. New text also replaces unknown parts, which were read as text."""
    if not isinstance(content, list):
        return content if edit.text is None else edit.text
    parts: list[Json] = []
    media_seen = 0
    text_at: int | None = None
    for part in content:
        carried = markers.markers_on(part)
        if media_of(part):
            note = (edit.evict or {}).get(media_seen)
            parts.append(part if note is None else {"type": text_type, "text": note} | carried)
            media_seen += 1
        elif edit.text is None:
            parts.append(part)
        elif text_at is None:
            text_at = len(parts)
            parts.append((part if part["type"] in TEXT_TYPES else {"type": text_type}) | {"text": edit.text} | carried)
        else:
            parts[text_at] |= carried
    if edit.text and text_at is None:
        parts.insert(0, {"type": text_type, "text": edit.text})
    return parts


def without_blank_text(content: Any, is_blank: Callable[[str], bool] = lambda text: not text) -> Any:
    """Removes blank text parts. Returns `content` itself if it has none."""
    if not isinstance(content, list):
        return content
    kept = [part for part in content if part["type"] not in TEXT_TYPES or not is_blank(part.get("text") or "")]
    return content if len(kept) == len(content) else kept
