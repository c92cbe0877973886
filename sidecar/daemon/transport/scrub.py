"""Replaces broken Unicode in JSON text without building its values, in short pieces as `depth` does."""

import codecs
import io
import re
from collections.abc import Iterator

from sidecar.daemon.transport.depth import PIECE_BYTES

_HIGH = rb"\\u[dD][89abAB][0-9a-fA-F]{2}"
_HIGH_SURROGATE = re.compile(_HIGH)
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!%b\\u[dD])[c-fC-F][0-9a-fA-F]{2})" % _HIGH
)
_ESCAPE_BYTES = len(rb"\ufffd")


def is_utf8(text: bytes | bytearray, piece_bytes: int = PIECE_BYTES) -> bool:
    if text.isascii():
        return True
    view, decoder = memoryview(text), codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(view), piece_bytes):
            decoder.decode(view[start : start + piece_bytes], final=start + piece_bytes >= len(view))
    except UnicodeDecodeError:
        return False
    return True


def scrub(text: bytes | bytearray, piece_bytes: int = PIECE_BYTES) -> bytes:
    """`text` with U+FFFD for invalid UTF-8 and for lone surrogates, and otherwise unchanged."""
    mended = io.BytesIO()
    for piece, masked in _pieces(text, piece_bytes):
        mended.write(_mend(piece, masked))
    return mended.getvalue()


def _pieces(text: bytes | bytearray, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each piece, and a copy with escaped backslashes blanked, in which every backslash starts an escape."""
    view = memoryview(text)
    while view:
        piece = bytes(view[:size])
        masked = piece.replace(b"\\\\", b"__")
        if len(view) > size:
            cut = _safe_cut(masked)
            piece, masked = piece[:cut], masked[:cut]
        yield piece, masked
        view = view[len(piece) :]


def _safe_cut(masked: bytes) -> int:
    """A place near the end that splits no escape, surrogate pair or UTF-8 sequence."""
    cut = masked.rfind(b"\\", -_ESCAPE_BYTES)
    if cut < 0:
        end = len(masked)
        return next((at for at in range(end - 1, end - 4, -1) if masked[at] >= 0xC0), end)
    return cut - _ESCAPE_BYTES if _HIGH_SURROGATE.match(masked, cut - _ESCAPE_BYTES) else cut


def _mend(piece: bytes, masked: bytes) -> bytes:
    if lone := [found.start() for found in _LONE_SURROGATE.finditer(masked)]:
        patched = bytearray(piece)
        for at in lone:
            patched[at : at + _ESCAPE_BYTES] = rb"\ufffd"
        piece = bytes(patched)
    return piece if piece.isascii() else piece.decode(errors="replace").encode()
