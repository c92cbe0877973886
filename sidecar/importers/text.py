"""From bytes to text, whatever the compression and the encoding. Nothing seeks, so a pipe will do."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import sys
import zlib
from collections.abc import Callable, Generator
from typing import Any, Protocol

from sidecar.importers.records import BadFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEAD_BYTES = 8
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # A skippable frame, with which pzstd starts.
}
_MOST_LAYERS = 3
_FOREIGN = {
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"7z\xbc\xaf": "a 7z archive; unpack it first",
    b"SQLite f": "an SQLite database",
    b"%PDF": "a PDF document",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}

_UNDECODABLE = "some bytes are not valid {}, and were replaced with U+FFFD; to keep them, save the file as UTF-8"


class Bytes(Protocol):
    def read(self, size: int, /) -> bytes:
        """Empty only at the end."""


class Text:
    """Decompresses and decodes a stream. Unlike a `TextIOWrapper`, it returns what has arrived, as `--follow` needs."""

    def __init__(self, source: Bytes, warnings: list[str]) -> None:
        self._warnings = warnings
        self._source = _Peeked(source)
        for _ in range(_MOST_LAYERS):
            if unpack := next((each for magic, each in _UNPACKERS.items() if self._source.starts(magic)), None):
                self._source = _Peeked(_Unpacked(unpack(self._source)))
        if kind := next((each for magic, each in _FOREIGN.items() if self._source.starts(magic)), None):
            raise BadFile(f"the file is not JSON but {kind}", 1)
        self._encoding = json.detect_encoding(self._source.head[:4])
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self._newlines = io.IncrementalNewlineDecoder(self._decoder, translate=True)

    def read(self, size: int) -> str:
        """Returns about `size` characters, with LF for every line end. Empty only at the end."""
        while True:
            data = self._source.read(size)
            try:
                text = self._newlines.decode(data, not data)
            except UnicodeDecodeError:
                if data:  # A character that the file's end cuts short is reported as a half-written line.
                    self._warnings.append(_UNDECODABLE.format(self._encoding.removesuffix("-sig").upper()))
                self._decoder.errors = "replace"
                text = self._newlines.decode(data, not data)
            if text or not data:
                return text


class Joined:
    """A stream of the texts that a generator yields."""

    def __init__(self, texts: Generator[str, None, None]) -> None:
        self._texts, self._current = texts, io.BytesIO()

    def read(self, size: int) -> bytes:
        while not (data := self._current.read(size)) and (text := next(self._texts, None)) is not None:
            self._current = io.BytesIO(text.encode())
        return data

    def close(self) -> None:
        self._texts.close()


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_UNPACKERS))


class _Peeked:
    """Shows the first bytes of a stream without consuming them."""

    def __init__(self, source: Bytes) -> None:
        self._source, self.head = source, b""
        while len(self.head) < _HEAD_BYTES and (more := source.read(_HEAD_BYTES - len(self.head))):
            self.head += more

    def starts(self, magic: bytes) -> bool:
        return self.head.startswith(magic)

    def read(self, size: int) -> bytes:
        data, self.head = self.head[:size], self.head[size:]
        return data or self._source.read(size)


class _Unpacked:
    """Turns a decompressor's errors into `BadFile`."""

    def __init__(self, source: Bytes) -> None:
        self._source = source

    def read(self, size: int) -> bytes:
        try:
            return self._source.read(size)
        except EOFError:
            raise BadFile("the compressed data is cut short") from None
        except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise BadFile(f"the compressed data cannot be read: {error}") from None
