"""Reads and writes `Content-Length` frames on asyncio's streams, within limits. pygls' own framing has none."""

import asyncio
import logging
import re
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from pygls.exceptions import JsonRpcParseError

from sidecar.rpc.messages import EDGE_BYTES, Fault, salvage_id

MAX_FRAME_BYTES = 128 * 2**20
MAX_HEADER_BYTES = 8192
FULL_BYTES = 16 * 2**20
HANG_UP_BYTES = 128 * 2**20
_STALL_S = 5
_ID_WAIT_S = 0.1
_CHUNK_BYTES = 2**18

_BLANK_LINE = re.compile(rb"\n\r?\n")
# Not anchored to a line's start: after a bad frame, what is left of its body runs into the next header.
_LENGTH = re.compile(rb"content-length:[ \t]*+(\d{1,100}+)[ \t]*+\r?\n", re.IGNORECASE)
_BAD_HEADER = "Bad header: a message starts with 'Content-Length: <bytes>' and an empty line."

log = logging.getLogger(__name__)


class FrameReader:
    """Cuts a stream into the bodies of its frames."""

    def __init__(self, stream: asyncio.StreamReader) -> None:
        self._stream = stream
        self._buffer = bytearray()

    async def frames(self) -> AsyncIterator[bytes | Fault]:
        """Yields each body until the stream ends. Whatever lies between two good frames is one fault."""
        is_lost = False
        with suppress(EOFError):
            while True:
                length = await self._read_header(is_lost)
                if length is None:
                    if not is_lost:
                        yield Fault(_BAD_HEADER, code=JsonRpcParseError.CODE)
                elif length <= MAX_FRAME_BYTES:
                    yield await self._read_body(length)
                else:
                    async for fault in self._discard_body(length):
                        yield fault
                is_lost = length is None

    async def _read_header(self, is_lost: bool) -> int | None:
        """Returns the length that the next header gives, or None as soon as it is plain that the header is bad."""
        while not (blank := _BLANK_LINE.search(self._buffer)):
            if not is_lost and (len(self._buffer) > MAX_HEADER_BYTES or self._buffer.startswith((b"{", b"["))):
                return None
            del self._buffer[:-MAX_HEADER_BYTES]
            await self._fill(len(self._buffer) + 1)
        lengths = {int(digits) for digits in _LENGTH.findall(self._take(blank.end()))}
        return lengths.pop() if len(lengths) == 1 else None

    async def _read_body(self, length: int) -> bytes | Fault:
        with suppress(EOFError):
            await self._fill(length)
        if len(body := self._take(length)) == length:
            return body
        message = f"The input ended after {len(body)} of the frame's {length} bytes."
        return Fault(message, code=JsonRpcParseError.CODE, ids=salvage_id(body, body))

    async def _discard_body(self, length: int) -> AsyncIterator[Fault]:
        """Refuses a frame over the limit at once, and again if its id comes later: a null id ends no client's wait."""
        message = f"The frame has {length} bytes; the limit is {MAX_FRAME_BYTES}. Send it in smaller parts."
        with suppress(EOFError, TimeoutError):
            await asyncio.wait_for(self._fill(EDGE_BYTES), _ID_WAIT_S)
        early_ids = salvage_id(self._buffer, b"")
        yield Fault(message, reason="limitExceeded", ids=early_ids)
        start = end = b""
        while length:
            await self._fill(1)
            piece = self._take(length)
            start, end, length = (start + piece)[:EDGE_BYTES], (end + piece)[-EDGE_BYTES:], length - len(piece)
        if not early_ids and (ids := salvage_id(start, end)):
            yield Fault(message, reason="limitExceeded", ids=ids)

    async def _fill(self, size: int) -> None:
        """Reads until the buffer has `size` bytes. Raises `EOFError` if the stream ends or breaks first."""
        with suppress(OSError):
            while len(self._buffer) < size and (data := await self._stream.read(_CHUNK_BYTES)):
                self._buffer += data
        if len(self._buffer) < size:
            raise EOFError

    def _take(self, size: int) -> bytes:
        taken = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return taken


def frame(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class FrameWriter:
    """A queue of output, bounded in bytes, that `run` writes to a stream. No sender waits for the client.

    The bounds leave out the largest frame, so that one reply of any size gets through.
    """

    def __init__(self, stream: asyncio.StreamWriter) -> None:
        self._stream = stream
        self._queue: deque[bytes] = deque()
        self._has_output = asyncio.Event()
        self._unsent = self._largest = 0
        self._is_finishing = False
        self.has_room = asyncio.Event()
        self.has_room.set()
        stream.transport.set_write_buffer_limits(0)  # So that `drain` returns only when all has left this process.

    def put(self, data: bytes) -> None:
        if not self._stream.is_closing():
            self._queue.append(data)
            self._has_output.set()
            self._count(len(data))

    def finish(self) -> None:
        """Makes `run` close the stream after what is in the queue."""
        self._is_finishing = True
        self._has_output.set()

    async def run(self) -> None:
        """Writes until `finish`. Raises `OSError` if the client has gone, or was dropped for not reading."""
        try:
            while data := await self._take():
                for start in range(0, len(data), _CHUNK_BYTES):
                    chunk = data[start : start + _CHUNK_BYTES]
                    self._stream.write(chunk)
                    await self._drain()
                    self._count(-len(chunk))
        finally:
            self._stream.transport.abort()

    async def _take(self) -> bytes:
        """Waits for output, and joins a step's notifications to its reply. Empty once all is taken after `finish`."""
        while not (self._queue or self._is_finishing):
            self._has_output.clear()
            await self._has_output.wait()
        data = self._queue.popleft() if self._queue else b""
        while self._queue and len(data) + len(self._queue[0]) <= _CHUNK_BYTES:
            data += self._queue.popleft()
        return data

    async def _drain(self) -> None:
        """Waits for the client to read: without limit, unless the queue is full or the connection is ending."""
        stalled_s = 0
        while stalled_s < _STALL_S:
            is_urgent = self._is_finishing or not self.has_room.is_set()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    return await self._stream.drain()
            stalled_s += is_urgent
        self._hang_up()
        raise TimeoutError

    def _count(self, change: int) -> None:
        self._unsent += change
        self._largest = min(max(self._largest, change), self._unsent)
        backlog = self._unsent - self._largest
        if backlog <= FULL_BYTES:
            self.has_room.set()
        else:
            self.has_room.clear()
        if backlog > HANG_UP_BYTES and change > 0:
            self._hang_up()

    def _hang_up(self) -> None:
        log.warning("Hanging up on a client with %d bytes unread", self._unsent)
        self._stream.transport.abort()
