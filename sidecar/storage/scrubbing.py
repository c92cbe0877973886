"""Takes a text out of JSON that a provider must still accept. What does not hold the text keeps its bytes."""

import re
from collections.abc import Set

import msgspec
from msgspec import Raw

from sidecar.dialects.fields import IDENTITY, JSON_IN_A_STRING, PAYLOADS, VOCABULARY, is_label, voided_signatures
from sidecar.storage.lines import UNREADABLE
from sidecar.storage.occurrences import MARK, PIECE, Needle

_FEW_LETTERS = 3
_PUNCTUATION = frozenset('"{}[]:,')
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode


class Scrubber:
    """Replaces one text wherever a `Needle` of it occurs. `count` is the number of replacements so far."""

    def __init__(
        self, text: str, *, words: bool = False, pieces: bool = False, ordinary: Set[str] = frozenset()
    ) -> None:
        self.count = 0
        self._needle = Needle(text, words=words, pieces=pieces, ordinary=ordinary)
        self._whole = Needle(text, words=words or pieces)
        self._is_distinctive = len(text) >= PIECE

    def text(self, string: str) -> str:
        return self._replace(self._needle, string)

    def label(self, string: str) -> str:
        """Scrubs a string that programs read, only if it surely holds the text."""
        return self._replace(self._whole, string) if self._is_distinctive else string

    def message(self, raw: Raw) -> Raw:
        """Scrubs a message, or anything else in a provider's format."""
        return Raw(self._value(bytes(raw), is_free=False))

    def free(self, data: bytes) -> bytes:
        """Scrubs JSON of no fixed shape."""
        if self._runs_across_strings(data.decode()):
            return msgspec.json.encode({"redacted": self.text(data.decode())})
        return self._value(data, is_free=True)

    def _runs_across_strings(self, json: str) -> bool:
        """Whether the text spans JSON strings, as `"password": "hunter2"` does, so that the shape cannot stay."""
        text = self._whole.text
        if not self._is_distinctive or _PUNCTUATION.isdisjoint(text) or text not in json:
            return False
        return text in _STRING.sub(lambda string: f'"{string[1].replace(text, MARK)}"', json)

    def _replace(self, needle: Needle, string: str) -> str:
        string, count = needle.replace(string)
        self.count += count
        return string

    def _value(self, data: bytes, *, is_free: bool) -> bytes:
        if not self._needle.is_in(data.decode()):
            return data
        before = self.count
        match data.lstrip()[:1]:
            case b"{":
                fields = _decode_object(data)
                scrubbed = msgspec.json.encode(self._object(fields, is_free=is_free))
                if self.count == before:  # Decoding drops the earlier values of a repeated key.
                    self.count += max(0, self._occurrences(data) - self._occurrences(scrubbed))
            case b"[":
                values = [Raw(self._value(bytes(each), is_free=is_free)) for each in _decode_array(data)]
                scrubbed = msgspec.json.encode(values)
            case b'"':
                scrubbed = msgspec.json.encode(self.text(msgspec.json.decode(data, type=str)))
            case b"t" | b"f" | b"n":
                return data
            case _:
                scrubbed = msgspec.json.encode((self.text if is_free else self.label)(data.decode()))
        return data if self.count == before else scrubbed

    def _object(self, fields: dict[str, Raw], *, is_free: bool) -> dict[str, Raw]:
        scrubbed: dict[str, Raw] = {}
        for key, raw in fields.items():
            name = key if not is_free and self._is_format_key(key) else self.text(key)
            if name != key and (name in scrubbed or name in fields):
                name = f"{name} {len(scrubbed)}"
            data = bytes(raw)
            scrubbed[name] = Raw(self._value(data, is_free=True) if is_free else self._field(key, data, fields))
        for key, stand_in in () if is_free else voided_signatures(fields, scrubbed).items():
            scrubbed[key] = Raw(msgspec.json.encode(stand_in))
        return scrubbed

    def _is_format_key(self, key: str) -> bool:
        """Whether a key must stay. Providers add keys that we do not know, and a letter or two is in many."""
        return key in VOCABULARY or (len(self._whole.text) <= _FEW_LETTERS and key != self._whole.text)

    def _field(self, key: str, data: bytes, siblings: dict[str, Raw]) -> bytes:
        if not data.startswith(b'"'):
            return self.free(data) if key in PAYLOADS else self._value(data, is_free=False)
        if key in IDENTITY:
            return data
        before, string = self.count, msgspec.json.decode(data, type=str)
        if key == JSON_IN_A_STRING and _is_json(string):
            string = self.free(string.encode()).decode()
        elif is_label(key, string, siblings):
            string = self.label(string)
        else:
            string = self.text(string)
        return data if self.count == before else msgspec.json.encode(string)

    def _occurrences(self, data: bytes) -> int:
        return self._whole.replace(data.decode())[1] if self._is_distinctive else 0


def _is_json(string: str) -> bool:
    """Whether it can be scrubbed as JSON: nested no deeper than a request may be, and free of half characters."""
    try:
        level = [msgspec.json.decode(string)]
    except UNREADABLE:
        return False
    for _ in range(200):
        containers = (each.values() if isinstance(each, dict) else each for each in level if type(each) in (dict, list))
        if not (level := [value for values in containers for value in values]):
            return True
    return False
