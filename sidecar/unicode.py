"""Mends broken Unicode in JSON text, which msgspec refuses. A JavaScript agent makes it whenever it slices output."""

import re

# An escaped backslash, a whole pair, or else half of one, which is the group.
_SURROGATES = re.compile(
    rb"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)


def well_formed(text: bytes | bytearray) -> bytes:
    """`text` with U+FFFD for invalid UTF-8 and for each escaped lone surrogate, and otherwise unchanged."""
    text = text if text.isascii() else text.decode(errors="replace").encode()
    if b"\\ud" not in text and b"\\uD" not in text:
        return bytes(text)
    return _SURROGATES.sub(lambda found: rb"\ufffd" if found[1] else found[0], text)
