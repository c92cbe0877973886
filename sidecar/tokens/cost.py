"""What a message costs in a request."""

from collections.abc import Callable, Iterable

from sidecar.history.items import Item, Media

MESSAGE_FRAMING = 4
CALL_FRAMING = 4
_OPAQUE_CHARACTERS_PER_TOKEN = 4
"""Base64 of encrypted prose comes to about 5.3 characters a token. Not measured against a provider."""
_CHARACTERS_PER_SPARE_TOKEN = 4_000
"""Long texts are counted in pieces, and a count that cuts them elsewhere can be a few tokens higher."""


def items_tokens(items: Iterable[Item], count: Callable[[str], int], media_tokens: Callable[[Media], int]) -> int:
    """`items` are the parts of one message."""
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
