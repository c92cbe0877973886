"""Recognises images and documents in any dialect, and works out their cost without decoding them whole."""

import re
from binascii import a2b_base64
from collections.abc import Sequence
from math import ceil
from struct import error as StructError
from struct import unpack_from
from typing import Any

from sidecar.dialects.interface import Json
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.spelling import field
from sidecar.history.items import Media

_IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
_DOCUMENT_TYPES = ("document", "file", "input_file", "input_audio", "audio_url", "video_url", "input_video_reference")
_PAYLOAD_KEYS = ("data", "file_data", "url", "image_url", "file_url", "audio_url", "video_url")
_PART_BYTES = 100
"""The JSON around the payload."""
_URL_SAFE = str.maketrans("-_", "+/")  # The alphabet of Google's Python SDK.

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_MAX_SEGMENTS = 200
_PDF_END_BYTES = 48_000
_PDF_PAGE_TREE = re.compile(rb"/Type\s*/Pages\b")
_PDF_COUNT = re.compile(rb"/Count\s+(\d{1,5})")
_PDF_LINEARIZED = re.compile(rb"/Linearized\b[^>]{0,200}?/N (\d{1,5})")
_BYTES_PER_PAGE = 100_000
_MAX_GUESSED_PAGES = 20
"""A large file is more often a scan than a book, and a guess alone should not fill the window."""

_ASSUMED_SIZE = (2048, 1024)
"""For an image behind a URL or a file id: a full screen."""
_ASSUMED_PAGES = 3
_TILE_SIDE, _TILED_SHORT_SIDE = 512, 768


def media_of(part: Json) -> Media | None:
    """Measures an image or a document. None for any other part, and for a document that is plain text."""
    kind = part.get("type")
    if kind is None and isinstance(blob := field(part, "inlineData") or field(part, "fileData"), dict):
        is_image = str(field(blob, "mimeType")).startswith("image/")
        return media_of(
            {"type": "image" if is_image else "document", "data": blob.get("data") or field(blob, "fileUri")}
        )
    if kind not in _IMAGE_TYPES and kind not in _DOCUMENT_TYPES:
        return None
    inner = part.get("source") or part.get(kind)
    holder = inner if isinstance(inner, dict) else part
    if holder.get("type") in ("text", "content"):
        return None
    payload = next((value for key in _PAYLOAD_KEYS if isinstance(value := holder.get(key), str)), "")
    file, size = _Base64File(payload), len(payload) + _PART_BYTES
    if kind in _DOCUMENT_TYPES:
        return Media("document", size, pages=_pages(file))
    width, height = _dimensions(file)
    detail = holder.get("detail")
    return Media("image", size, width, height, detail=detail if isinstance(detail, str) else "")


def media_along(value: Any, path: Sequence[str | int]) -> Media | None:
    """The first attachment on a path. Validators put the names of types between the keys, and those are skipped."""
    for step in path:
        is_index = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if is_index or (isinstance(value, dict) and step in value):
            value = value[step]
            if isinstance(value, dict) and (found := media_of(value)):
                return found
    return None


class _Base64File:
    """Random access to the bytes behind base64 or a data URL. Any other URL is an empty file."""

    def __init__(self, payload: str) -> None:
        self._start = payload.find(",", 0, 300) + 1 if payload.startswith("data:") else 0
        is_link = not self._start and ":" in payload[:20]
        self._text = "" if is_link else payload
        self.size = (len(self._text) - self._start) * 3 // 4

    def read(self, offset: int, length: int) -> bytes:
        first, last = offset // 3 * 4, (offset + length + 2) // 3 * 4
        try:
            text = self._text[self._start + first : self._start + last].translate(_URL_SAFE)
            return a2b_base64(text + "==")[offset % 3 :][:length]
        except ValueError:
            return b""


def _dimensions(file: _Base64File) -> tuple[int, ...]:
    head = file.read(0, 30)
    try:
        if head.startswith(b"\x89PNG"):
            return unpack_from(">II", head, 16)
        if head.startswith(b"GIF8"):
            return unpack_from("<HH", head, 6)
        if head.startswith(b"\xff\xd8"):
            return _jpeg_dimensions(file)
        if head[8:12] == b"WEBP":
            return _webp_dimensions(head)
    except StructError:
        pass
    return 0, 0


def _jpeg_dimensions(file: _Base64File) -> tuple[int, int]:
    offset = 2
    for _ in range(_JPEG_MAX_SEGMENTS):
        lead, marker, length, _, height, width = unpack_from(">BBHBHH", file.read(offset, 9))
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAMES:
            return width, height
        offset += 1 if marker == 0xFF else 2 + length
    return 0, 0


def _webp_dimensions(head: bytes) -> tuple[int, int]:
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        (bits,) = unpack_from("<I", head, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = unpack_from("<HH", head, 26)
    return width & 0x3FFF, height & 0x3FFF


def _pages(file: _Base64File) -> int:
    """Counts a PDF's pages from the page tree at either end. Where that is compressed, it guesses by size."""
    if not file.size:
        return 0
    ends = file.read(0, _PDF_END_BYTES) + file.read(max(0, file.size - _PDF_END_BYTES), _PDF_END_BYTES)
    counts = [int(count) for count in _PDF_LINEARIZED.findall(ends, 0, 2000)]
    for dictionary in ends.split(b">>"):
        if _PDF_PAGE_TREE.search(dictionary):
            counts += map(int, _PDF_COUNT.findall(dictionary))
    return max(counts, default=0) or min(file.size // _BYTES_PER_PAGE + 1, _MAX_GUESSED_PAGES)


def media_tokens(media: Media, facts: ModelFacts) -> int:
    if media.kind == "document":
        return (media.pages or _ASSUMED_PAGES) * facts.page_tokens
    width, height = (media.width, media.height) if media.width and media.height else _ASSUMED_SIZE
    scale = min(1, facts.image_max_side / max(width, height))
    if facts.image_cost == "patches":
        patches = _squares(width * scale, height * scale, facts.image_patch_side)
        return ceil(min(patches, facts.image_max_patches) * facts.image_patch_tokens)
    if media.detail == "low":
        return facts.image_base_tokens
    scale = min(scale, _TILED_SHORT_SIDE / min(width, height))
    return facts.image_base_tokens + facts.image_tile_tokens * _squares(width * scale, height * scale, _TILE_SIDE)


def image_limit(facts: ModelFacts, media: Sequence[Media]) -> int | None:
    """How many images a request with these media may hold. None if there is no limit."""
    limits = [facts.max_images]
    if any(max(each.width, each.height) > facts.many_images_side for each in media):
        limits.append(facts.many_images)
    return min((limit for limit in limits if limit is not None), default=None)


def _squares(width: float, height: float, side: int) -> int:
    return ceil(max(1, round(width)) / side) * ceil(max(1, round(height)) / side)
