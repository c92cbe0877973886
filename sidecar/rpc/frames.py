"""Cuts a stream of bytes into message bodies. No I/O."""

import re
from dataclasses import dataclass

from pygls.exceptions import JsonRpcParseError

from sidecar.rpc.faults import EDGE_BYTES, Fault, Id, salvage_id

MAX_FRAME_BYTES = 128 * 2**20
MAX_HEADER_BYTES = 8192

_BLANK_LINE = re.compile(rb"\n\r?\n")
# Not anchored to a line's start: after a bad frame, what is left of its body runs into the next header.
_LENGTH = re.compile(rb"content-length:[ \t]*+(\d{1,100}+)[ \t]*+\r?\n", re.IGNORECASE)


@dataclass
class _Excess:
    """A frame over the limit, of which only the ends are kept."""

    length: int
    seen: int = 0
    start: bytes = b""
    end: bytes = b""
    refused: bool = False

    def refuse(self, ids: tuple[Id, ...]) -> Fault:
        self.refused = True
        message = f"The frame has {self.length} bytes; the limit is {MAX_FRAME_BYTES}. Send it in smaller parts."
        return Fault(message, reason="limitExceeded", ids=ids)


class FrameReader:
    """After a bad header it reports one fault and goes on from the next good header."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._length: int | None = None
        self._excess: _Excess | None = None
        self._lost = False

    def feed(self, data: bytes) -> None:
        self._buffer += data

    @property
    def held(self) -> int:
        """The bytes that were fed and not yet taken."""
        return len(self._buffer)

    def take(self) -> bytearray | Fault | None:
        """The next body or fault, or None until more is fed."""
        while self._length is None:
            before = len(self._buffer)
            if not before:
                return None
            if fault := self._discard(self._excess) if self._excess else self._read_header():
                return fault
            if len(self._buffer) == before:
                return None
        if len(self._buffer) < self._length:
            return None
        length, self._length = self._length, None
        if length < len(self._buffer) // 2:
            body = self._buffer[:length]
            del self._buffer[:length]
        else:  # Copy the shorter part.
            body, self._buffer = self._buffer, self._buffer[length:]
            del body[length:]
        return body

    @property
    def owes_refusal(self) -> bool:
        """A header was over the limit, and the bytes that would tell the request's id have not come yet."""
        return self._excess is not None and not self._excess.refused

    def refuse_now(self) -> Fault | None:
        """Gives up waiting for those bytes."""
        excess = self._excess
        return excess.refuse(salvage_id(excess.start, b"")) if excess and not excess.refused else None

    def end(self) -> Fault | None:
        """The stream has ended, perhaps inside a frame."""
        if self._length is None:
            return self.refuse_now()
        message = f"The input ended after {len(self._buffer)} of the frame's {self._length} bytes."
        return Fault(message, code=JsonRpcParseError.CODE, ids=salvage_id(self._buffer, self._buffer))

    def _read_header(self) -> Fault | None:
        blank = _BLANK_LINE.search(self._buffer)
        if blank is None:
            if len(self._buffer) > MAX_HEADER_BYTES:
                del self._buffer[: -MAX_HEADER_BYTES // 2]
                return self._lose_track()
            return self._lose_track() if self._buffer.startswith((b"{", b"[")) else None
        header = self._buffer[: blank.end()]
        del self._buffer[: len(header)]
        lengths = {int(digits) for digits in _LENGTH.findall(header)}
        if len(lengths) != 1:
            return self._lose_track()
        self._lost = False
        if (length := lengths.pop()) > MAX_FRAME_BYTES:
            self._excess = _Excess(length)
        else:
            self._length = length
        return None

    def _lose_track(self) -> Fault | None:
        if self._lost:
            return None
        self._lost = True
        message = "Bad header: a message starts with 'Content-Length: <bytes>' and an empty line."
        return Fault(message, code=JsonRpcParseError.CODE)

    def _discard(self, excess: _Excess) -> Fault | None:
        count = min(len(self._buffer), excess.length - excess.seen)
        excess.start += self._buffer[: min(count, EDGE_BYTES - len(excess.start))]
        excess.end = (excess.end + self._buffer[max(0, count - EDGE_BYTES) : count])[-EDGE_BYTES:]
        excess.seen += count
        del self._buffer[:count]
        if excess.seen < excess.length:
            return self.refuse_now() if excess.seen >= EDGE_BYTES else None
        self._excess = None
        ids = salvage_id(excess.start, excess.end)
        # A refusal without an id ends no client's wait, so an id that comes last gets one of its own.
        if not excess.refused or (ids and not salvage_id(excess.start, b"")):
            return excess.refuse(ids)
        return None
