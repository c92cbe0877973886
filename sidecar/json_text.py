"""Long JSON text, in short pieces.

Each call into C holds the interpreter lock, and another session gets its turn only between two of them.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw

Text = bytes | bytearray | memoryview | Raw

PIECE_BYTES = 2**17
HIGH_SURROGATE = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}")
ESCAPE_BYTES = len(rb"\ufffd")
_PIECES_AT_ONCE = 32  # A few milliseconds.

between_pieces: Callable[[], None] = lambda: None  # noqa: E731
"""The daemon sets this, to let other sessions go first. It is called for long texts only."""


def is_long(text: Text, piece_bytes: int = PIECE_BYTES) -> bool:
    return len(text) > _PIECES_AT_ONCE * piece_bytes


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
        if is_long(text):
            between_pieces()
        view = view[len(piece) :]


def on_one_line(raw: Raw) -> Raw:
    """A copy that shares no memory with the frame. A long text that is on one line already keeps its blanks."""
    if is_long(raw):
        view = memoryview(raw)
        parts = (bytes(view[start : start + PIECE_BYTES]) for start in range(0, len(view), PIECE_BYTES))
        if not any(b"\n" in part or b"\r" in part for part in parts):
            return raw.copy()  # Copies nothing if it came from `Outline.whole_text`.
    return Raw(msgspec.json.format(raw, indent=-1))


def decode(raw: Raw, piece_bytes: int = PIECE_BYTES) -> Any:
    """The value that msgspec gives."""
    if not is_long(raw, piece_bytes):
        return msgspec.json.decode(raw)
    outline = Outline(raw, piece_bytes)
    return _with_strings(msgspec.json.decode(outline.text), outline.whole_string)


class Outline:
    """JSON text in which a mark stands for each piece that lies within one string. Most long texts get short."""

    def __init__(self, text: Text, piece_bytes: int = PIECE_BYTES) -> None:
        self._pieces = list(_classified(text, piece_bytes))
        kept = b"".join(each for each in self._pieces if isinstance(each, bytes))
        self._mark = mark = blake2b(kept, digest_size=16).hexdigest().encode()  # No text holds its own hash.
        self.text = b"".join(
            each if isinstance(each, bytes) else b"%b%d%b" % (mark, at, mark) for at, each in enumerate(self._pieces)
        )

    def is_sound(self) -> bool:
        """Whether what is left out is valid JSON and valid Unicode."""
        try:
            return all(_decoded(each) for each in self._pieces if isinstance(each, memoryview))
        except ValueError:
            return False

    def has_all_marks_in(self, parts: Iterable[Raw]) -> bool:
        return sum(bytes(part).count(self._mark) for part in parts) == self.text.count(self._mark)

    def whole_text(self, part: Raw) -> Raw:
        """The original of a part of `text`."""
        parts = bytes(part).split(self._mark)
        parts[1::2] = [_copied(self._pieces[int(at)]) for at in parts[1::2]]
        return Raw(b"".join(parts))  # Joining bytes lets go of the lock.

    def whole_string(self, string: str) -> str:
        """The original of a string that was decoded from `text`."""
        whole = ""
        for at, part in enumerate(string.split(self._mark.decode())):
            # Python grows a string in place. `join` would copy all of it in one call.
            whole += _decoded(self._pieces[int(part)]) if at % 2 else part
        return whole


def _classified(text: Text, piece_bytes: int) -> Iterator[bytes | memoryview]:
    """Each piece: as a view if it lies within one string, or else as bytes."""
    view, start, in_string = memoryview(text), 0, False
    for piece, masked in pieces(text, piece_bytes):
        quotes = masked.count(b'"') - masked.count(b'\\"') if b'"' in masked else 0
        yield view[start : start + len(piece)] if in_string and not quotes else piece
        start, in_string = start + len(piece), in_string ^ bool(quotes % 2)


def _copied(piece: Text) -> bytes:
    between_pieces()
    return bytes(piece)


def _decoded(within_string: Text) -> str:
    return msgspec.json.decode(b'"%b"' % _copied(within_string), type=str)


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
