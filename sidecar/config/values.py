"""Checks one name or value against the Structs that define the settings, and words what is wrong.

No message repeats a value: it might be a key that was pasted in the wrong place.
"""

import difflib
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import msgspec
from msgspec import inspect
from msgspec.structs import FieldInfo

from sidecar_protocol.options import Options, ToolKind

_SECRET_NAME = re.compile(r"(api|auth|access|secret|bearer)[_-]?(key|token)$|^(key|token|secret|password)$", re.I)
_LONGEST_NAME_SHOWN = 80
_NO_REAL_LIMIT = 10**9


class Mistake(Exception):
    """The rest of a sentence whose subject is the setting, such as `must be true or false`."""


@functools.cache
def fields_of(struct: type[msgspec.Struct]) -> Mapping[str, FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(struct)}


def checked(field: FieldInfo, value: Any) -> Any:
    if field is fields_of(Options)["tool_kinds"]:
        value = _kind_by_tool(value)
    elif isinstance(value, float) and value.is_integer():
        value = int(value)  # Some hosts have one type of number, and TOML reads 5e7 as a float.
    try:
        return msgspec.convert(value, field.type)
    except (msgspec.ValidationError, OverflowError, UnicodeError):
        raise Mistake(f"must be {allowed(field)}") from None


def allowed(field: FieldInfo) -> str:
    return _describe(inspect.type_info(field.type))


def unknown(name: str, known: Iterable[str]) -> Mistake:
    if _SECRET_NAME.search(name):
        return Mistake(
            "is refused: keep the key in an environment variable, and name that variable "
            "with api_key_env in a [summarizers.*] section of config.toml"
        )
    spellings = {_letters(candidate): candidate for candidate in known}
    if nearest := difflib.get_close_matches(_letters(shown(name)), spellings, n=1):
        return Mistake(f"is not known; did you mean {spellings[nearest[0]]}?")
    return Mistake(f"is not known; the choices are {', '.join(spellings.values())}")


def shown(name: str) -> str:
    """A name as TOML would write it, cut short, and with nothing in it that a terminal would obey."""
    if len(name) > _LONGEST_NAME_SHOWN:
        name = name[:_LONGEST_NAME_SHOWN] + "..."
    if re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    return '"' + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name) + '"'


def dotted(path: Iterable[str]) -> str:
    return ".".join(map(shown, path))


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _kind_by_tool(value: Any) -> Any:
    """Turns `kind: [tool, ...]` entries into `tool: kind`, and leaves the rest for the type check."""
    if value == []:  # Lua cannot tell an empty table from an empty list.
        return {}
    if not isinstance(value, dict):
        return value
    kinds: dict[str, Any] = {}
    for key, entry in value.items():
        listed = key in get_args(ToolKind) and (entry == {} or _is_list_of_text(entry))
        for tool, kind in [(name, key) for name in entry] if listed else [(key, entry)]:
            if kinds.setdefault(tool, kind) != kind:
                raise Mistake(f"gives the tool {shown(tool)} two kinds")
    return kinds


def _is_list_of_text(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, str) for entry in value)


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata():
            return str((kind.extra_json_schema or {}).get("description") or _describe(kind.type))
        case inspect.UnionType():
            return " or ".join(_describe(one) for one in kind.types if not isinstance(one, inspect.NoneType))
        case inspect.LiteralType():
            return "one of " + ", ".join(map(str, kind.values))
        case inspect.IntType():
            return "a whole number" + _bounds(kind)
        case inspect.FloatType():
            return "a number" + _bounds(kind)
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "text that is not empty" if kind.min_length else "text"
        case inspect.DictType():
            return f"a table that gives each name {_describe(kind.value_type)}"
        case inspect.CollectionType():
            return f"a list whose entries are each {_describe(kind.item_type)}"
    return "of another type"


def _bounds(number: inspect.IntType | inspect.FloatType) -> str:
    bounds = {"above": number.gt, "at least": number.ge, "below": number.lt, "at most": number.le}
    parts = [
        f"{words} {bound:,.15g}" for words, bound in bounds.items() if bound is not None and bound <= _NO_REAL_LIMIT
    ]
    return ", " + " and ".join(parts) if parts else ""
