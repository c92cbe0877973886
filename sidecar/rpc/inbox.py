"""Reads one client's messages and hands them on in order."""

import asyncio
import logging
from collections.abc import Callable

from sidecar.rpc.faults import Fault, salvage_id
from sidecar.rpc.frames import FrameReader
from sidecar.rpc.link import Link
from sidecar.rpc.messages import Message, parse

_INLINE_BYTES = 2**20  # A longer frame would hold the event loop for more than a few milliseconds.
_MESSAGES_PER_TURN = 16
_ID_WAIT_S = 0.1

log = logging.getLogger(__name__)


class Inbox:
    """Reads only when all that came before is delivered and `ready()` holds; the kernel then slows the client."""

    def __init__(
        self,
        link: Link,
        deliver: Callable[[Message], None],
        ready: Callable[[], bool],
        on_end: Callable[[], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._link = link
        self._deliver = deliver
        self._ready = ready
        self._on_end = on_end
        self._frames = FrameReader()
        self._reading = False
        self._busy = False  # A later callback will go on.
        self._closed = False

    def resume(self) -> None:
        """Call it to start, and whenever `ready()` may have become true."""
        if not (self._reading or self._busy or self._closed):
            self._continue_soon()

    def close(self) -> None:
        self._closed = True
        self._set_reading(False)

    def _read(self) -> None:
        try:
            data = self._link.read()
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._frames.feed(data)
            self._advance()
        else:
            if fault := self._frames.end():
                self._deliver(fault)
            self.close()
            self._on_end()

    def _advance(self) -> None:
        self._busy = False
        for _ in range(_MESSAGES_PER_TURN):
            if self._closed or not self._ready():
                break
            frame = self._frames.take()
            if frame is None:
                if self._frames.owes_refusal:
                    self._loop.call_later(_ID_WAIT_S, self._refuse_excess)
                self._set_reading(True)
                return
            if isinstance(frame, Fault):
                self._deliver(frame)
            elif len(frame) <= _INLINE_BYTES:
                self._deliver(_parse(frame))
            else:
                self._busy = True
                self._loop.run_in_executor(None, _parse, frame).add_done_callback(self._parsed)
                break
        else:
            self._continue_soon()
        self._set_reading(False)

    def _continue_soon(self) -> None:
        self._busy = True
        self._loop.call_soon(self._advance)

    def _parsed(self, parsing: asyncio.Future[Message]) -> None:
        if not self._closed:
            self._deliver(parsing.result())
            self._advance()

    def _refuse_excess(self) -> None:
        if not self._closed and (fault := self._frames.refuse_now()):
            self._deliver(fault)

    def _set_reading(self, reading: bool) -> None:
        if reading and not self._reading:
            self._loop.add_reader(self._link.input, self._read)
        elif self._reading and not reading:
            self._loop.remove_reader(self._link.input)
        self._reading = reading


def _parse(frame: bytearray) -> Message:
    try:
        return parse(frame)
    except Exception:  # Out of memory, say. The connection must not be left waiting.
        log.exception("A frame of %d bytes could not be parsed", len(frame))
        return Fault("The message could not be read.", reason="internalError", ids=salvage_id(frame, frame))
