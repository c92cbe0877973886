"""From bytes to text, whatever the compression and the encoding. Nothing seeks, so a pipe will do."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any, Protocol

from sidecar.config.encodings import encoding_of
from sidecar.importers.faults import BadFile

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

_MARK = 0xDC00
"""A byte that cannot be decoded becomes this plus its value: a lone surrogate, which no decoded text holds."""
_MARKED = re.compile("[\udc00-\udcff]")
_LEGACY = "some bytes are not UTF-8, and were read as Windows-1252"
_CUT_SHORT = ("unexpected end of data", "truncated data")


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    if error.reason in _CUT_SHORT or not error.encoding.startswith("utf-8"):
        return "\ufffd", error.end
    return "".join(chr(_MARK + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("sidecar-mark", _mark)


class Bytes(Protocol):
    def read(self, size: int, /) -> bytes:
        """Empty only at the end."""


class Text:
    """Unlike a `TextIOWrapper`, it hands over what has arrived without waiting for more, which following needs."""

    def __init__(self, source: Bytes, warnings: list[str]) -> None:
        self._warnings = warnings
        self._source = _Peeked(source)
        for _ in range(_MOST_LAYERS):
            if unpack := next((each for magic, each in _UNPACKERS.items() if self._source.starts(magic)), None):
                self._source = _Peeked(_Unpacked(unpack(self._source)))
        if kind := next((each for magic, each in _FOREIGN.items() if self._source.starts(magic)), None):
            raise BadFile(f"the file is not JSON but {kind}", 1)
        decoder = codecs.getincrementaldecoder(encoding_of(self._source.head[:4]))("sidecar-mark")
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)

    def read(self, size: int) -> str:
        """About `size` characters, with LF for every line end. Empty only at the end."""
        while True:
            data = self._source.read(size)
            text = self._decoder.decode(data, not data)
            if text or not data:
                return _MARKED.sub(self._as_legacy, text) if _has_marks(text) else text

    def _as_legacy(self, marked: re.Match[str]) -> str:
        if _LEGACY not in self._warnings:
            self._warnings.append(_LEGACY)
        return bytes([ord(marked[0]) - _MARK]).decode("cp1252", "replace")


def _has_marks(text: str) -> bool:
    """Encoding finds a surrogate several times as fast as a pattern does."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_UNPACKERS))


class _Peeked:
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
    def __init__(self, source: Bytes) -> None:
        self._source = source

    def read(self, size: int) -> bytes:
        try:
            return self._source.read(size)
        except EOFError:
            raise BadFile("the compressed data is cut short") from None
        except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise BadFile(f"the compressed data cannot be read: {error}") from None
