"""Replaces broken Unicode in JSON text without building its values."""

import codecs
import io
import re

from sidecar.json_text import ESCAPE_BYTES, HIGH_SURROGATE, PIECE_BYTES, pieces

_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!%b\\u[dD])[c-fC-F][0-9a-fA-F]{2})"
    % HIGH_SURROGATE.pattern
)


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
    for piece, masked in pieces(text, piece_bytes):
        mended.write(_mend(piece, masked))
    return mended.getvalue()


def _mend(piece: bytes, masked: bytes) -> bytes:
    if lone := [found.start() for found in _LONE_SURROGATE.finditer(masked)]:
        patched = bytearray(piece)
        for at in lone:
            patched[at : at + ESCAPE_BYTES] = rb"\ufffd"
        piece = bytes(patched)
    return piece if piece.isascii() else piece.decode(errors="replace").encode()
