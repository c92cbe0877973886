"""A long frame is read with rests while sessions are busy, and at full speed otherwise."""

import asyncio
import socket
import time

import pytest

from sidecar.rpc.inbox import Inbox
from sidecar.rpc.link import socket_link
from tests.support.wire import frame, request

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(60)]


@pytest.mark.parametrize(
    ("size", "is_busy", "rests"), [(3_000_000, True, True), (3_000_000, False, False), (500_000, True, False)]
)
async def test_it_rests_only_within_a_long_frame_and_loses_nothing(monkeypatch, size, is_busy, rests):
    loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
    ended, delivered, timers, changed_at = asyncio.Event(), [], [], 0.0
    link, call_later = socket_link(near), loop.call_later
    monkeypatch.setattr(loop, "call_later", lambda *given: (timers.append(given), call_later(*given))[1])

    def read_after_a_change():
        nonlocal changed_at
        changed_at = time.monotonic() if is_busy else 0.0
        return link.read()

    def send():
        for number in range(2):
            far.sendall(frame(request(number, "session/status", {"sessionId": "x" * size})))
        far.close()

    watched = link._replace(read=read_after_a_change)
    with near:
        Inbox(watched, delivered.append, lambda: True, ended.set, lambda moment: changed_at > moment).resume()
        await asyncio.gather(asyncio.to_thread(send), ended.wait())
    assert [message.id for message in delivered] == [0, 1]
    assert bool(timers) == rests
