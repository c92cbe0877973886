"""A token count without a vocabulary: a weighted count of short patterns, each found by one pass in C.

The weights are the least that kept the sum above o200k's count, found by linear programming over source code,
prose in 26 languages and random text of many alphabets. They mean little one by one.
"""

from collections.abc import Iterable
from math import ceil
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits, punctuation


def _classes(**members: str | Iterable[int]) -> bytes:
    """A table that turns each byte into the letter of its class, or into a dash."""
    table = bytearray(b"-" * 256)
    for letter, each in members.items():
        for byte in each.encode() if isinstance(each, str) else each:
            table[byte] = ord(letter)
    return bytes(table)


# A character beyond ASCII is known by the first byte of its UTF-8.
_KINDS = _classes(
    x=[*range(0x20), 0x7F],
    a=ascii_lowercase,
    A=ascii_uppercase,
    d=digits,
    p=punctuation,
    s=" ",
    n="\n",
    t="\t\r",
    L=range(0xC2, 0xCE),  # Latin with accents
    C=range(0xCE, 0xE0),  # Greek, Cyrillic, Hebrew, Arabic
    T=(0xE0, 0xE1),  # Thai and the scripts of India
    S=(0xE2,),  # Symbols
    K=(0xE3,),  # Kana
    H=range(0xE4, 0xEA),  # Han
    G=range(0xEA, 0xEE),  # Hangul
    P=(0xEE, 0xEF),  # Private use, full-width forms
    E=range(0xF0, 0x100),  # Emoji
)
_CONSONANTS = "bcdfghlmnprstvw"
_ASCII_WEIGHTS: tuple[tuple[bytes, dict[bytes, float]], ...] = (
    (_KINDS, {b"d": 0.35, b"n": 0.52, b"t": 0.52, b"x": 1.09, b"sa": 0.49, b"sd": 1.48, b"ss": 0.033, b"na": 1.0}),
    (_KINDS, {b"aaaaaaaa": 2.08, b"AAAA": 1.27, b"pppp": 3.5}),
    # Rare letters and clusters of consonants tell random text from words.
    (_classes(c=_CONSONANTS + _CONSONANTS.upper(), r="jkqxzJKQXZ"), {b"r": 1.54, b"cccc": 1.97}),
    # The start of a run is, as a rule, the start of a token.
    (_classes(r=digits), {b"-r": 1.22}),
    (_classes(r=ascii_letters), {b"-r": 0.56}),
    (_classes(r=ascii_uppercase), {b"-r": 0.73}),
    (_classes(r=punctuation), {b"-r": 0.77}),
)
_SCRIPT_WEIGHTS = {
    b"L": 2.0,
    b"C": 0.47,
    b"T": 0.44,
    b"S": 2.25,
    b"K": 1.14,
    b"H": 0.53,
    b"G": 0.67,
    b"P": 3.0,
    b"E": 4.0,
}
_RARE_HAN_WEIGHT = 2.2
_RULERS = tuple(bytes([byte]) for byte in b"-=_*x\t")
"""The vocabulary has tokens for long runs of these."""


def estimate(text: str) -> int:
    data = text.encode(errors="replace")
    for ruler in _RULERS:
        data = data.replace(ruler * 8, ruler)
    total = 1.0
    for table, weights in _ASCII_WEIGHTS:
        total += _weigh(data.translate(table), weights)
    if not text.isascii():
        kinds = data.translate(_KINDS)
        total += _weigh(kinds, _SCRIPT_WEIGHTS)
        if b"H" in kinds:
            # The common characters, which have tokens of their own, are about those of GB 2312.
            total += _RARE_HAN_WEIGHT * (text.encode("gb2312", "replace").count(b"?") - text.count("?"))
    return ceil(total)


def _weigh(classes: bytes, weights: dict[bytes, float]) -> float:
    return sum(classes.count(pattern) * weight for pattern, weight in weights.items())
