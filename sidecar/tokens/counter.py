"""Counts the tokens of a text or a message, by a vocabulary or by estimate."""

from collections.abc import Callable, Iterable, Sized
from typing import Self

from msgspec import Struct

from sidecar.history.items import Item, Media
from sidecar.tokens.estimate import estimate

PIECE = 16_384
"""tiktoken panics on a megabyte of spaces, and is quadratic in the length of a word."""

COUNTED_IN_FULL = 4_000_000
"""About a million tokens, more than any window holds: beyond it a count only has to say "too large"."""

_SAMPLES = 64
_SAMPLE_MARGIN = 1.1

MESSAGE_FRAMING = 4
CALL_FRAMING = 4
_OPAQUE_CHARACTERS_PER_TOKEN = 4
"""Base64 of encrypted prose comes to about 5.3 characters a token. Not measured against a provider."""
_CHARACTERS_PER_SPARE_TOKEN = 4_000
"""Long texts are counted in pieces, and a count that cuts them elsewhere can be a few tokens higher."""


class Counter(Struct, frozen=True):
    measure: Callable[[str], int]
    estimated: bool

    @classmethod
    def exact(cls, encode: Callable[[str], Sized]) -> Self:
        return cls(lambda piece: len(encode(piece)), estimated=False)

    def __call__(self, text: str) -> int:
        if len(text) <= PIECE:
            return self.measure(text) if text else 0
        if len(text) <= COUNTED_IN_FULL:
            return sum(map(self.measure, _pieces(text)))
        stride = (len(text) - PIECE) // (_SAMPLES - 1)
        sampled = sum(self.measure(text[n * stride : n * stride + PIECE]) for n in range(_SAMPLES))
        return int(sampled * _SAMPLE_MARGIN * len(text) / (_SAMPLES * PIECE))


def _pieces(text: str) -> Iterable[str]:
    return (text[at : at + PIECE] for at in range(0, len(text), PIECE))


ESTIMATE = Counter(estimate, estimated=True)


def items_tokens(items: Iterable[Item], count: Callable[[str], int], media_tokens: Callable[[Media], int]) -> int:
    """Counts one message from its parts."""
    total = MESSAGE_FRAMING
    for item in items:
        characters = len(item.text)
        total += count(item.text) + item.opaque_size // _OPAQUE_CHARACTERS_PER_TOKEN
        for call in item.calls:
            characters += len(call.arguments)
            total += CALL_FRAMING + count(call.name) + count(call.arguments)
        total += characters // _CHARACTERS_PER_SPARE_TOKEN
        for media in item.media:
            total += media_tokens(media)
    return total
