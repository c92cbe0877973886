"""A step that compacts goes first, and holds up nobody for long."""

import asyncio
import time
from threading import Thread

import pytest

from sidecar.sessions import traffic as traffic_module
from sidecar.sessions.traffic import Traffic

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(20)]


async def test_others_wait_until_the_step_has_ended_even_by_an_error(monkeypatch):
    monkeypatch.setattr(traffic_module, "RIGHT_OF_WAY_S", 3600)
    traffic, order = Traffic(), []

    async def other_step():
        order.append("other arrives")
        await traffic.wait_for_way()
        order.append("other goes")

    with pytest.raises(KeyError), traffic.right_of_way():
        other = asyncio.create_task(other_step())
        while not order:
            await asyncio.sleep(0)
        order.append("step ends")
        raise KeyError
    await other
    assert order == ["other arrives", "step ends", "other goes"]


async def test_a_step_that_never_ends_loses_the_right_of_way():
    traffic = Traffic()
    with traffic.right_of_way():
        waiting = [asyncio.create_task(wait) for wait in (traffic.wait_for_way(), asyncio.to_thread(traffic.give_way))]
        _, stuck = await asyncio.wait(waiting, timeout=10)
        assert not stuck


async def test_giving_way_ends_while_the_event_loop_stands_still():
    traffic = Traffic()
    with traffic.right_of_way():
        thread = Thread(target=traffic.give_way, daemon=True)
        thread.start()
        thread.join(10)
        assert not thread.is_alive()


async def test_the_event_loop_itself_never_gives_way(monkeypatch):
    """It decodes a huge message when it repairs a round for a summary's first pass."""
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("Every window waits while the loop sleeps."))
    traffic = Traffic()
    traffic.changed_at = time.monotonic()
    with traffic.right_of_way():
        traffic.give_way()
