"""Measures the nesting of JSON text without building its values, which msgspec does not do for a `Raw`."""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import Raw

from sidecar.json_text import PIECE_BYTES, Text, pieces

MAX_DEPTH = 200


_OPEN, _CLOSE = b"\x01", b"\xff"  # +1 and -1 as signed bytes
_STEPS = bytes.maketrans(b"[{]}", _OPEN * 2 + _CLOSE * 2)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def is_too_deep(text: Text, parts: Sequence[Raw] = ()) -> bool:
    """`parts` are values in the text that do not overlap, such as its messages. They only make the answer quicker.

    Nothing is nested deeper than the brackets outside the parts plus those of one part. Counting brackets, in strings
    or not, takes a fraction of the time that telling the two apart does, and usually settles it.
    """
    if (in_all := _openers(text)) <= MAX_DEPTH:
        return False
    counts = list(map(_openers, parts))
    room = MAX_DEPTH - (in_all - sum(counts))
    doubtful = (part for part, count in zip(parts, counts, strict=True) if count > room)
    return (room < 0 or any(exceeds(part, room) for part in doubtful)) and exceeds(text, MAX_DEPTH)


def exceeds(text: Text, limit: int, piece_bytes: int = PIECE_BYTES) -> bool:
    depth, in_string = 0, False
    for _, masked in pieces(text, piece_bytes):
        marks = masked.replace(b'\\"', b"__").translate(_STEPS, _NOT_STRUCTURE)
        runs = marks.replace(b'""', b"").split(b'"')
        steps = b"".join(runs[in_string::2])
        opened = steps.count(_OPEN)
        if depth + opened > limit and max(accumulate(memoryview(steps).cast("b"), initial=depth)) > limit:
            return True
        depth += 2 * opened - len(steps)
        in_string ^= len(runs) % 2 == 0
    return False


def _openers(text: Text) -> int:
    if len(text) > PIECE_BYTES:
        view = memoryview(text)
        return sum(_openers(view[start : start + PIECE_BYTES]) for start in range(0, len(view), PIECE_BYTES))
    return len(text) - len(bytes(text).replace(b"[", b"").replace(b"{", b""))  # Unlike `count`, this uses memchr.
