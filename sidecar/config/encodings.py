"""Reads text however it was saved: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""

import io
import json
from typing import IO, cast


def encoding_of(head: bytes) -> str:
    """Names the codec for a file that starts with these four bytes. The codec drops the mark, if there is one.

    Without a mark the first character must be ASCII, as it is in any JSON or TOML document.
    """
    return json.detect_encoding(head)


def open_text(stream: IO[bytes], errors: str = "strict") -> io.TextIOWrapper:
    """Decodes as it reads, and turns CRLF and CR into LF. The stream need not seek, and closes with the result."""
    buffered = io.BufferedReader(cast(io.RawIOBase, stream))
    return io.TextIOWrapper(buffered, encoding=encoding_of(buffered.peek(4)[:4]), errors=errors)
