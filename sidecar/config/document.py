"""Turns the bytes of one configuration file into layers, or into a list of what is wrong with it."""

import io
import json
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct, field

from sidecar.config.layers import TARGET, TRIGGER, Layer, contradiction
from sidecar.config.settings import MODEL_SUMMARIZERS, DaemonSettings, Setting, SummarizerSettings
from sidecar.config.values import Mistake, checked, dotted, fields_of, unknown
from sidecar.dialects.models import ModelFacts
from sidecar_protocol.options import Options

_MOST_PROBLEMS = 20
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"

KeyPath = tuple[str, ...]
Schema = Mapping[str, Any]
"""Each key leads to a field or to another table."""

_SUMMARIZERS: Schema = dict.fromkeys(MODEL_SUMMARIZERS, fields_of(SummarizerSettings))
_TOP_LEVEL: Schema = {**fields_of(Options), "summarizers": _SUMMARIZERS, "daemon": fields_of(DaemonSettings)}
_MODEL_SECTION: Schema = {**fields_of(Options), "summarizers": _SUMMARIZERS, "facts": fields_of(ModelFacts)}
_HOMES: Mapping[str, Iterable[str]] = {
    "at the top of the file, above every [section]": fields_of(Options),
    "in [daemon]": fields_of(DaemonSettings),
    "in a section such as [summarizers.openai]": fields_of(SummarizerSettings),
    'in a section such as [models."gpt-5*".facts]': ["facts", *fields_of(ModelFacts)],
}


class BadFile(Exception):
    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems


class Document(Struct, frozen=True):
    general: Layer = field(default_factory=dict)
    models: dict[str, Layer] = field(default_factory=dict)

    def layers_for(self, model: str) -> list[Layer]:
        """The layers that apply to a model: its exact name, patterns by how much they spell out, the top level."""
        name = model.casefold()
        patterns = [p for p in self.models if p.casefold() == name or fnmatchcase(name, p.casefold())]
        patterns.sort(key=lambda p: (p.casefold() != name, p.count("*") + p.count("?") - len(p), p.count("*"), p))
        return [*(self.models[pattern] for pattern in patterns), self.general]


def parse(content: bytes, file_name: str) -> Document:
    # An accent from a legacy code page is harmless in a comment. In a value it is refused below.
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace").read()
    reader = _Reader(file_name)
    try:
        top = tomllib.loads(text)
        document = reader.document(dict(top))
    except tomllib.TOMLDecodeError as error:
        raise BadFile(f"{file_name}, {_syntax_error(text, error)}") from None
    except (RecursionError, ValueError):
        raise BadFile(f"{file_name}: a value is nested too deeply or a number is too long") from None
    if mistakes := sorted(reader.mistakes, key=lambda each: list(top).index(each[0][0])):
        raise BadFile(*(f"{file_name}: {dotted(path)} {mistake}" for path, mistake in mistakes))
    return document


def _syntax_error(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Words tomllib's error with the line and its key, but never the value."""
    lines = text.split("\n")
    cause, _, place = str(error).rpartition(" (at ")
    number, column = [int(digits) for digits in re.findall(r"\d+", place)] or (len(lines), 1)
    line = lines[number - 1]
    key = re.match(r"\s*([\w.-]{1,80})\s*[=:]", line)
    sentence = f"{key[1] if key else 'this'} is not valid TOML ({cause})"
    if not (culprit := line[column - 1 : column]).isascii():  # Pasted from a web page, and hard to see.
        sentence += f"; column {column} holds a {unicodedata.name(culprit, 'control character').lower()}"
    elif cause == "Invalid value":
        sentence += "; text goes in quotes"
    return f"line {number}: {sentence}"


class _Reader:
    """Walks the tables, and collects mistakes instead of stopping at the first."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self.mistakes: list[tuple[KeyPath, Mistake]] = []

    def document(self, top: dict[str, Any]) -> Document:
        sections = self._table(top.pop("models", {}), ("models",))
        for pattern in sections:
            if _UNDECODABLE in pattern:
                self._note(("models", pattern), _not_unicode())
        return Document(
            general=self._layer(top, _TOP_LEVEL, ()),
            models={name: self._layer(table, _MODEL_SECTION, ("models", name)) for name, table in sections.items()},
        )

    def _layer(self, table: Any, schema: Schema, section: KeyPath) -> Layer:
        layer = self._settings(table, schema, section, ())
        if clash := contradiction(layer, TRIGGER):
            self._note((*section, TARGET), clash)
        return layer

    def _settings(self, table: Any, schema: Schema, section: KeyPath, inner: KeyPath) -> Layer:
        here = section + inner
        origin = f"{self._file_name} [{dotted(here)}]" if here else self._file_name
        layer: Layer = {}
        for name, value in self._table(table, here).items():
            if len(self.mistakes) >= _MOST_PROBLEMS:
                break
            if name not in schema:
                self._note((*here, name), _stray(name, value, schema, here))
            elif isinstance(schema[name], Mapping):
                layer |= self._settings(value, schema[name], section, (*inner, name))
            elif _UNDECODABLE in str(value):
                self._note((*here, name), _not_unicode())
            else:
                key = ".".join((*inner, name))
                try:
                    layer[key] = Setting(key, checked(schema[name], value), origin)
                except Mistake as mistake:
                    self._note((*here, name), mistake)
        return layer

    def _table(self, value: Any, path: KeyPath) -> dict[str, Any]:
        if isinstance(value, dict):
            return value
        self._note(path, Mistake(f"must be a section, such as [{dotted(path)}]"))
        return {}

    def _note(self, path: KeyPath, mistake: Mistake) -> None:
        if len(self.mistakes) < _MOST_PROBLEMS:
            self.mistakes.append((path, mistake))


def _stray(name: str, value: Any, schema: Schema, table: KeyPath) -> Mistake:
    for home, names in _HOMES.items():
        if name in names and not (name == "model" and isinstance(value, dict)):  # That is [models] misspelt.
            return Mistake(f"belongs {home}")
    if schema is _MODEL_SECTION and isinstance(value, dict) and name[:1].isdigit():
        return Mistake(f"is not known; a name with a dot needs quotes: [{dotted(['models', f'{table[1]}.{name}'])}]")
    return unknown(name, schema if table else [*schema, "models"])


def _not_unicode() -> Mistake:
    return Mistake("holds a character that is not valid Unicode; save the file as UTF-8")
