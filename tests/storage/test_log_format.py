"""Holds every tag, field name, field order and default that reaches the log, whatever the classes are called.

After adding an event or a last field, add its lines to `log_format.txt`. Never change or remove a line.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import inspect

from sidecar.history.events import Event
from sidecar.storage.lines import Head, Header


def layout(path: str, kind: inspect.Type) -> Iterator[str]:
    """One line for each struct and each set of literals in a type, named by the path that leads to it."""
    match kind:
        case inspect.StructType():
            fields = ", ".join(map(spelled, kind.fields))
            yield f"{path} [{fields}]" if kind.array_like else f"{path} {{{fields}}}"
            for field in kind.fields:
                yield from layout(f"{path}.{field.encode_name}", field.type)
        case inspect.LiteralType():
            yield f"{path} is {' | '.join(sorted(kind.values))}"
        case inspect.UnionType():
            for member in kind.types:
                yield from layout(path, member)
        case inspect.CollectionType():
            yield from layout(path, kind.item_type)
        case inspect.DictType():
            yield from layout(path, kind.value_type)
        case inspect.Metadata():
            yield from layout(path, kind.type)


def spelled(field: inspect.Field) -> str:
    """A field at its default is left out of the log, so the default is part of the format."""
    if field.required:
        return field.encode_name
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return f"{field.encode_name}={msgspec.json.encode(default).decode()}"


def log_format() -> list[str]:
    events = {f"{each.tag_field}={each.tag}": each for each in map(inspect.type_info, get_args(Event))}
    roots = {"header": inspect.type_info(Header), "line": inspect.type_info(Head), **dict(sorted(events.items()))}
    return [line for name, kind in roots.items() for line in layout(name, kind)]


def test_the_stored_format_is_as_listed():
    assert log_format() == Path(__file__).with_name("log_format.txt").read_text().splitlines()
