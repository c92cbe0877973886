"""One part of a Gemini message. Each is one item, and its thought signature another that stands before it."""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from typing import Any

from sidecar.dialects.content import UNNAMED, as_object, as_text, read_unknown, read_verbatim, without
from sidecar.dialects.fields import THOUGHT_SIGNATURES, UNCHECKED_SIGNATURE
from sidecar.dialects.interface import Edit, Json
from sidecar.dialects.media import media_of
from sidecar.dialects.spelling import field, key_in, spellings
from sidecar.history.items import Call, Item, Kind

CALL, RESULT = "functionCall", "functionResponse"
ROLES: dict[str | None, Kind] = {
    **dict.fromkeys(("user", "function", "tool", "", None), "user"),
    "model": "assistant",
    "system": "system",
}
_DATA = spellings("text", CALL, RESULT, "inlineData", "fileData")
_ABOUT_DATA = THOUGHT_SIGNATURES | spellings("thought", "partMetadata", "mediaResolution", "videoMetadata")
_NEEDED = _DATA | THOUGHT_SIGNATURES | {"thought", "name", "args", "response", "parts", "role"}
_OUTPUT_KEYS = ("output", "error", "result", "content")
"""The API's two names for a function's output, and those that SDKs wrap a plain value in."""


def role_of(message: Json) -> Kind:
    return ROLES[message.get("role")]


def is_result(part: Json) -> bool:
    return field(part, RESULT) is not None


def parts_of(message: Json) -> list[Json]:
    """Returns a message's parts in the order of its items. An empty message has one empty text."""
    return sorted(message.get("parts") or [{"text": ""}], key=lambda part: not is_result(part))


def read_part(role: Kind, part: Json) -> tuple[Item, ...]:
    signature = as_text(field(part, "thoughtSignature")) if role == "assistant" else ""
    opaque_size = 0 if signature == UNCHECKED_SIGNATURE else len(signature)
    if role == "assistant" and (part.get("thought") or (opaque_size and _is_empty(part))):
        media = tuple(filter(None, [media_of(part)]))
        return (Item("reasoning", part.get("text") or "", media=media, opaque_size=opaque_size),)
    item = _read_data(role, without(part, *THOUGHT_SIGNATURES))
    return (Item("reasoning", opaque_size=opaque_size), item) if opaque_size else (item,)


def _read_data(role: Kind, part: Json) -> Item:
    if (call := field(part, CALL)) is not None:
        return Item("assistant", calls=(Call(_id_of(call), call["name"], as_text(call.get("args") or {}), CALL),))
    if (result := field(part, RESULT)) is not None:
        return _read_result(result)
    if media := media_of(part):
        return Item(role, media=(media,))
    if part.get("text") is not None or _is_empty(part):
        return Item(role, part.get("text") or "")
    given = {key: value for key, value in part.items() if value is not None}
    if role == "system":
        return read_verbatim(role, given)
    text, opaque_size = read_unknown(given)
    return Item("backend_tool_call" if role == "assistant" else role, text, opaque_size=opaque_size)


def _read_result(result: Json) -> Item:
    response = result.get("response")
    key = _only_key(response)
    return Item(
        "tool_result",
        as_text(field(response, key) if key else response or None),
        call_id=_id_of(result),
        tool_name=result["name"],
        failed=bool(field(response, "error")),
        media=tuple(filter(None, map(media_of, result.get("parts") or ()))),
        running=field(result, "willContinue") is True,
    )


def _id_of(call_or_result: Json) -> str:
    """Ids are optional. The function's name serves for a missing one."""
    return str(call_or_result.get("id") or call_or_result["name"])


def _only_key(response: Any) -> str | None:
    """The key of a response that only wraps its output."""
    return next((key for key in _OUTPUT_KEYS if isinstance(response, dict) and response.keys() == {key}), None)


def _is_empty(part: Json) -> bool:
    if part.get("text") == "":
        return all(part.get(key) is None for key in _DATA - {"text"})
    return all(value is None or key in _ABOUT_DATA for key, value in part.items())


def clean_part(part: Json) -> Json | None:
    """The part itself if the API takes it, and None if it holds nothing."""
    if _is_empty(part):
        is_signed = field(part, "thoughtSignature") not in (None, "", UNCHECKED_SIGNATURE)
        return (part if part.get("text") == "" else part | {"text": ""}) if is_signed else None
    for kind, payload in ((CALL, "args"), (RESULT, "response")):
        if (body := field(part, kind)) is not None:
            mended = body | {"name": body["name"] if body["name"].strip() else UNNAMED}
            if not isinstance(value := body.get(payload), dict):
                if kind == RESULT:
                    mended[payload] = {"output": "" if value is None else value}
                elif value is not None:
                    mended[payload] = as_object(as_text(value))
            return part if mended == body else part | {key_in(part, kind): mended}
    return part


def edit_parts(message: Json, edits: Mapping[int, Edit]) -> Iterator[Json]:
    role, index = role_of(message), 0
    for part in parts_of(message):
        *signature, item = read_part(role, part)
        if signature and edits.get(index, Edit()).remove:
            part = without(part, *THOUGHT_SIGNATURES)
        index += len(signature)
        yield from _edit_part(part, item, edits[index]) if index in edits else [part]
        index += 1


def _edit_part(part: Json, item: Item, edit: Edit) -> list[Json]:
    text = [{"text": edit.text}] if edit.text else []
    if edit.remove:
        return text
    if item.calls:
        key = key_in(part, CALL)
        return [*text, part | {key: part[key] | {"args": as_object(edit.arguments[0])}} if edit.arguments else part]
    if item.kind == "tool_result":
        key = key_in(part, RESULT)
        return [part | {key: _edit_result(part[key], item, edit)}]
    if item.media:
        return [*text, {"text": edit.evict[0]} if edit.evict and 0 in edit.evict else part]
    if edit.text is None or item.kind in ("reasoning", "backend_tool_call"):
        return [part]  # Thoughts and the provider's own parts go whole or not at all.
    return [(part if part.get("text") is not None else {}) | {"text": edit.text}]


def _edit_result(result: Json, item: Item, edit: Edit) -> Json:
    if edit.call_id:
        result = without(result, "id") | ({} if edit.call_id == result["name"] else {"id": edit.call_id})
    notes = {index: note for index, note in (edit.evict or {}).items() if index < len(item.media)}
    if notes:
        # A result's own parts can only be files, so the notes join its text.
        files = [at for at, each in enumerate(result["parts"]) if media_of(each)]
        leaving = {files[index] for index in notes}
        kept = [each for at, each in enumerate(result["parts"]) if at not in leaving]
        result = without(result, "parts") | ({"parts": kept} if kept else {})
    if edit.text is None and not notes:
        return result
    text = "\n".join(filter(None, [item.text if edit.text is None else edit.text, *notes.values()]))
    return result | {"response": {_only_key(result.get("response")) or ("error" if item.failed else "output"): text}}


def with_signed_call(parts: list[Json]) -> list[Json]:
    """Gives the first call the placeholder, if it has no signature. Returns `parts` itself if nothing is missing."""
    at = next((at for at, part in enumerate(parts) if field(part, CALL) is not None), None)
    if at is None or field(parts[at], "thoughtSignature"):
        return parts
    key = "thoughtSignature" if CALL in parts[at] else "thought_signature"
    return [*parts[:at], without(parts[at], *THOUGHT_SIGNATURES) | {key: UNCHECKED_SIGNATURE}, *parts[at + 1 :]]


def optional_fields(message: Json) -> set[str]:
    return {name for each in _holders(message) for name in each if name not in _NEEDED}


def without_fields(message: Json, names: Collection[str]) -> Json:
    message = deepcopy(message)
    for holder in _holders(message):
        for name in holder.keys() & set(names) - _NEEDED:
            del holder[name]
    return message


def _holders(message: Json) -> list[Json]:
    """The message, its parts of known kinds, and their calls and results."""
    parts = [part for part in message.get("parts") or () if any(part.get(key) is not None for key in _DATA)]
    return [message, *parts, *(body for part in parts for kind in (CALL, RESULT) if (body := field(part, kind)))]
