"""What waits to be written to one client."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from itertools import islice

from sidecar.rpc.link import Link

FULL_BYTES = 16 * 2**20
HANG_UP_BYTES = 128 * 2**20
STALL_S = 5.0
_SHARING_S = 0.001
_PARTS_PER_WRITE = 256  # IOV_MAX is 1,024 on Linux and macOS.

log = logging.getLogger(__name__)


class Outbox:
    """Never waits. Its limits leave out the largest message, so that one reply of any size gets through.

    It gives up on a client that is `HANG_UP_BYTES` behind, or `FULL_BYTES` behind and reads nothing for `STALL_S`.
    """

    def __init__(self, link: Link, on_room: Callable[[], None], on_broken: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._link = link
        self._on_room = on_room
        self._on_broken = on_broken
        self._parts: deque[bytes | memoryview] = deque()
        self._bytes = 0
        self._largest = 0
        self._written = 0
        self._scheduled: asyncio.Handle | None = None
        self._stall_check: asyncio.Handle | None = None
        self._blocked = False
        self._closed = False
        self._unblocked = asyncio.Event()

    @property
    def full(self) -> bool:
        return self._bytes - self._largest > FULL_BYTES

    def put(self, *parts: bytes, now: bool = False) -> None:
        """Without `now`, the write is put off for a moment, to be shared with the reply that mostly follows."""
        if self._closed:
            return
        size = sum(map(len, parts))
        self._parts += parts
        self._bytes += size
        self._largest = max(self._largest, size)
        if self._blocked:
            self._watch_backlog()
        elif now:
            self._write()
        elif self._scheduled is None:
            self._scheduled = self._loop.call_later(_SHARING_S, self._write)

    async def flush(self, patience_s: float) -> None:
        """Returns when all is written, or the client has read nothing for `patience_s`."""
        self._write()
        written = None
        while self._blocked and written != self._written:
            written = self._written
            self._unblocked.clear()
            timer = self._loop.call_later(patience_s, self._unblocked.set)
            await self._unblocked.wait()
            timer.cancel()

    def close(self) -> None:
        self._closed = True
        self._parts.clear()
        self._bytes = 0
        self._set_blocked(False)
        if self._stall_check:
            self._stall_check.cancel()

    def _write(self) -> None:
        if self._scheduled:
            self._scheduled.cancel()
            self._scheduled = None
        if not self._parts:
            return
        was_full = self.full
        try:
            count = self._link.write(list(islice(self._parts, _PARTS_PER_WRITE)))
        except BlockingIOError:
            count = 0
        except OSError:
            self._give_up()
            return
        self._written += count
        self._bytes -= count
        while self._parts and count >= len(self._parts[0]):
            count -= len(self._parts.popleft())
        if count:
            self._parts[0] = memoryview(self._parts[0])[count:]
        self._largest = min(self._largest, self._bytes)
        self._set_blocked(bool(self._parts))
        if self.full:
            self._watch_backlog()
        elif was_full:
            self._loop.call_soon(self._on_room)

    def _set_blocked(self, blocked: bool) -> None:
        if blocked and not self._blocked:
            self._loop.add_writer(self._link.output, self._write)
        elif self._blocked and not blocked:
            self._loop.remove_writer(self._link.output)
            self._unblocked.set()
        self._blocked = blocked

    def _watch_backlog(self, written_before: int | None = None) -> None:
        if not self.full:
            return
        if self._bytes - self._largest > HANG_UP_BYTES or written_before == self._written:
            log.warning("Hanging up on a client with %d bytes unread", self._bytes)
            self._give_up()
        elif self._stall_check is None:
            self._stall_check = self._loop.call_later(STALL_S, self._check_stall, self._written)

    def _check_stall(self, written_before: int) -> None:
        self._stall_check = None
        self._watch_backlog(written_before)

    def _give_up(self) -> None:
        self.close()
        self._loop.call_soon(self._on_broken)  # Not from inside the `notify` of a session that is mid-change.
