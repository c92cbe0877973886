"""What differs in the async client. The methods themselves are shared with the blocking one."""

import anyio
import pytest

from sidecar_client import AsyncClient, ConnectionLost, ProgramNotFound, TimedOut, UnknownSession
from tests.clients.python.rig import NEW, TALK, WAIT_S, WRITTEN, scripted, user

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


async def test_tasks_share_a_client_and_callbacks_may_await_it(caplog):
    seen = []

    async def reenter(change):
        await client.drain()
        seen.extend([entry.item_id async for entry in session.transcript(to_item=change.from_item)][-1:])

    async with AsyncClient(private=True) as client:
        session = await client.open(**NEW)
        client.on("session/changed", lambda _: 1 / 0)
        client.on("session/changed", reenter)
        async with anyio.create_task_group() as tasks:
            for number in range(20):
                tasks.start_soon(session.append, [user(str(number))])
        await client.drain()
        assert seen == list(range(1, 21))
    assert caplog.text.count("A callback for session/changed raised") == 20


async def test_an_error_in_the_body_is_not_wrapped():
    with pytest.raises(UnknownSession):
        async with AsyncClient(private=True) as client:
            await client.session("s").status()
    with pytest.raises(ConnectionLost, match="closed"):
        await client.session("s").status()


async def test_a_missing_program_and_a_lost_one(tmp_path):
    with pytest.raises(ProgramNotFound):
        async with AsyncClient(command=[tmp_path / "sidecar"]):
            pass
    lost = []
    async with AsyncClient(command=scripted("sys.exit('out of luck')")) as client:
        client.on("lost", lost.append)
        with pytest.raises(ConnectionLost, match="out of luck"):
            await client.session("s").status()
    assert len(lost) == 1


async def test_a_call_before_entering_says_so():
    with pytest.raises(ConnectionLost, match="async with"):
        await AsyncClient().open(**NEW)


async def test_a_time_limit():
    async with AsyncClient(command=scripted("pass"), timeout=0.05) as client:
        with pytest.raises(TimedOut):
            await client.session("s").status()


async def test_cancelling_a_task_reaches_the_daemon_and_from_there_complete():
    stopped = anyio.Event()

    async def complete(params):
        if stopped.is_set():
            return WRITTEN
        scope.cancel()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()

    async with AsyncClient(private=True, complete=complete) as client:
        session = await client.open(**NEW)
        await session.append(TALK)
        with anyio.CancelScope() as scope:
            await session.compact()
        with anyio.fail_after(WAIT_S):
            await stopped.wait()
        assert (await session.compact()).summary.text == WRITTEN.text


async def test_cancelling_the_whole_block_ends_a_running_complete():
    async def complete(params):
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        async with AsyncClient(private=True, complete=complete) as client:
            session = await client.open(**NEW)
            await session.append(TALK)
            await session.compact()
    assert scope.cancelled_caught
    with pytest.raises(ConnectionLost):
        await session.status()
