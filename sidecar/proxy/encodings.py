"""HTTP content encodings."""

import sys
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

from sidecar.proxy.errors import ProxyError
from sidecar_client._replies import Reply

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, /, max_length: int = ...) -> bytes: ...


_GZIP_OR_ZLIB = partial(zlib.decompressobj, zlib.MAX_WBITS | 32)
DECOMPRESSORS: dict[str, Callable[[], Decompressor]] = {
    "gzip": _GZIP_OR_ZLIB,
    "x-gzip": _GZIP_OR_ZLIB,
    "deflate": _GZIP_OR_ZLIB,
    "zstd": zstd.ZstdDecompressor,
}
DAMAGED = (zlib.error, zstd.ZstdError, EOFError)


class EncodedReply(Reply):
    """A reply that is fed its bytes as they came, in the encoding that its headers name."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        super().__init__()
        make = DECOMPRESSORS.get(headers.get("content-encoding", "").lower())
        self._decompressor = make() if make else None

    def feed(self, data: bytes) -> None:
        try:
            data = self._decompressor.decompress(data) if self._decompressor else data
        except DAMAGED:
            self.has_content, data = True, b""
        super().feed(data)


def decompressed(body: bytes, encoding: str, most: int) -> bytes:
    """Stops after `most` + 1 bytes, so that a small body cannot fill the memory."""
    decompressor = DECOMPRESSORS[encoding]()
    try:
        plain = decompressor.decompress(body, most + 1)
    except DAMAGED:
        raise ProxyError(400, f"The request's body is not valid {encoding}.") from None
    if len(plain) <= most and (not decompressor.eof or decompressor.unused_data):
        raise ProxyError(400, f"The request's body is not one whole {encoding} stream.")
    return plain


def readable(accept_encoding: str) -> str:
    """The agent's `Accept-Encoding` without the encodings in which the proxy could not read the usage."""
    offers = (offer.strip() for offer in accept_encoding.split(","))
    return ", ".join(each for each in offers if each.partition(";")[0].lower() in DECOMPRESSORS) or "identity"
