"""Replaces broken Unicode in JSON text and measures its nesting, without building its values.

msgspec does not look into a `Raw`, so this is what lets a handler trust one. The work is done by `bytes` methods on
short pieces: each call holds the interpreter lock, and another thread gets its turn between two of them.
"""

import io
import re
from collections.abc import Iterator
from itertools import accumulate

MAX_DEPTH = 200
PIECE_BYTES = 2**17

_HIGH = rb"\\u[dD][89abAB][0-9a-fA-F]{2}"
_HIGH_SURROGATE = re.compile(_HIGH)
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!%b\\u[dD])[c-fC-F][0-9a-fA-F]{2})" % _HIGH
)
_ESCAPE_BYTES = len(rb"\ufffd")
_OPEN, _CLOSE = b"\x01", b"\xff"  # +1 and -1 as signed bytes
_STEPS = bytes.maketrans(b"[{]}", _OPEN * 2 + _CLOSE * 2)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class TooDeep(Exception):
    """Arrays and objects are nested more than `MAX_DEPTH` deep."""


def scrub(text: bytes | bytearray, piece_bytes: int = PIECE_BYTES) -> bytes:
    """`text` with U+FFFD for invalid UTF-8 and for lone surrogates, and otherwise unchanged. Raises `TooDeep`."""
    mended = io.BytesIO()
    depth, in_string = 0, False
    for piece, masked in _pieces(text, piece_bytes):
        marks = masked.replace(b'\\"', b"__").translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
        runs = marks.split(b'"')
        steps = b"".join(runs[in_string::2])
        opened = steps.count(_OPEN)
        if depth + opened > MAX_DEPTH and max(accumulate(memoryview(steps).cast("b"), initial=depth)) > MAX_DEPTH:
            raise TooDeep
        depth += 2 * opened - len(steps)
        in_string ^= len(runs) % 2 == 0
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
