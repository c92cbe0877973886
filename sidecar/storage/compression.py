"""Compresses derived files. Zstandard is several times as quick as zlib, and finds repeats that lie far apart."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def compress(data: bytes) -> bytes:
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


def decompress(data: bytes) -> bytes:
    """Raises `ValueError` for bad bytes."""
    frame = zstd.ZstdDecompressor()
    try:
        whole = frame.decompress(data)
    except zstd.ZstdError as error:
        raise ValueError(error) from error
    if not frame.eof:
        raise ValueError("the data is cut short")
    return whole
