"""Long JSON text, in short pieces.

Each call into C holds the interpreter lock, and another session gets its turn only between two of them.
"""

import io
import re
from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw

Text = bytes | bytearray | memoryview | Raw

PIECE_BYTES = 2**17
HIGH_SURROGATE = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}")
ESCAPE_BYTES = len(rb"\ufffd")
_PIECES_AT_ONCE = 8


def pieces(text: Text, size: int = PIECE_BYTES) -> Iterator[tuple[bytes, bytes]]:
    """Each piece, and a copy with escaped backslashes blanked, in which every backslash starts an escape.

    No cut splits an escape, a surrogate pair or a UTF-8 sequence.
    """
    view = memoryview(text)
    while view:
        piece = bytes(view[:size])
        masked = piece.replace(b"\\\\", b"__")
        if len(view) > size:
            cut = _safe_cut(masked)
            piece, masked = piece[:cut], masked[:cut]
        yield piece, masked
        view = view[len(piece) :]


def on_one_line(raw: Raw) -> Raw:
    """A copy that shares no memory with the frame. A long text that is on one line already keeps its blanks."""
    if len(raw) > _PIECES_AT_ONCE * PIECE_BYTES:
        view, copy = memoryview(raw), io.BytesIO()
        for start in range(0, len(view), PIECE_BYTES):
            copy.write(view[start : start + PIECE_BYTES])
        if b"\n" not in (data := copy.getvalue()) and b"\r" not in data:
            return Raw(data)
    return Raw(msgspec.json.format(raw, indent=-1))


def decode(raw: Raw, piece_bytes: int = PIECE_BYTES) -> Any:
    """The value that msgspec gives. The pieces that lie within one string are left out, then decoded one by one."""
    if len(raw) <= _PIECES_AT_ONCE * piece_bytes:
        return msgspec.json.decode(raw)
    outline = list(_outline(raw, piece_bytes))
    # No text holds its own hash, so this can stand in for what is left out.
    mark = blake2b(b"".join(each for each in outline if isinstance(each, bytes)), digest_size=16).hexdigest()
    rest = (each if isinstance(each, bytes) else f"{mark}{at}{mark}".encode() for at, each in enumerate(outline))

    def filled(string: str) -> str:
        whole = ""
        for at, part in enumerate(string.split(mark)):
            # Python grows a string in place. `join` would copy all of it in one call.
            whole += msgspec.json.decode(b'"%b"' % bytes(outline[int(part)])) if at % 2 else part
        return whole

    return _with_strings(msgspec.json.decode(b"".join(rest)), filled)


def _outline(raw: Raw, piece_bytes: int) -> Iterator[bytes | memoryview]:
    """The pieces: as a view if it lies within one string, or else as bytes."""
    view, start, in_string = memoryview(raw), 0, False
    for piece, masked in pieces(raw, piece_bytes):
        quotes = masked.count(b'"') - masked.count(b'\\"') if b'"' in masked else 0
        yield view[start : start + len(piece)] if in_string and not quotes else piece
        start, in_string = start + len(piece), in_string ^ bool(quotes % 2)


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _with_strings(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_strings(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _safe_cut(masked: bytes) -> int:
    cut = masked.rfind(b"\\", -ESCAPE_BYTES)
    if cut < 0:
        end = len(masked)
        return next((at for at in range(end - 1, end - 4, -1) if masked[at] >= 0xC0), end)
    return cut - ESCAPE_BYTES if HIGH_SURROGATE.match(masked, cut - ESCAPE_BYTES) else cut
