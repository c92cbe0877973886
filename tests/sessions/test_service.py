"""The service as a front door in the same process would use it, with no transport before it."""

import asyncio
import threading
from contextlib import nullcontext

import pytest
from msgspec import Raw

import sidecar_protocol as wire
from sidecar.config.configuration import Configuration
from sidecar.errors import Refusal
from sidecar.rpc.methods import METHODS
from sidecar.sessions.loaded import LoadedSession
from sidecar.sessions.service import SessionService

pytestmark = pytest.mark.anyio
NEW = {"dialect": "openai-chat", "model": wire.Model("m", 10_000, 100)}


class Caller:
    environment, offers_model, client_id, connected = {}, False, None, True

    def notify(self, method, params):
        pass

    def progress(self, title):
        return nullcontext(print)


@pytest.fixture
async def service(home):
    async with SessionService.running(home, Configuration({"SIDECAR_HOME": str(home)})) as service:
        yield service


def says(text):
    return wire.AppendParams("s", [Raw(b'{"role": "user", "content": "%b"}' % text.encode())])


async def test_every_request_of_the_protocol_has_a_method():
    assert METHODS.keys() == wire.REQUESTS.keys()


@pytest.mark.parametrize(
    ("method", "params", "words"),
    [
        ("open", wire.OpenParams("../outside", **NEW), "sessionId"),
        ("open", wire.OpenParams("t", "openai-chat", wire.Model("m", 10, -5)), "model"),
        ("delete", wire.SessionParams(".."), "sessionId"),
        ("fork", wire.ForkParams("s", new_session_id="/tmp/x"), "newSessionId"),
        ("fork", wire.ForkParams("s", 1, 1), "at most one of toTurn and beforeItem"),
        ("rewind", wire.RewindParams("s"), "exactly one of toTurn, beforeItem and toRevision"),
        ("pin", wire.PinParams("s", ""), "text"),
        ("drop", wire.DropParams("s", (0,)), "itemIds"),
        ("list_sessions", wire.ListParams(parent_id="a b"), "parentId"),
    ],
)
async def test_bad_params_are_refused_although_no_decoder_has_seen_them(service, method, params, words):
    await service.open(Caller(), wire.OpenParams("s", **NEW))
    with pytest.raises(Refusal, match=words) as refused:
        await getattr(service, method)(Caller(), params)
    assert refused.value.data.reason == "invalidParams"


async def test_a_cancellation_stops_a_call_that_waits_and_not_one_that_has_begun(service, monkeypatch):
    client, saving, may_save, save = Caller(), threading.Event(), threading.Event(), LoadedSession.save
    await service.open(client, wire.OpenParams("s", **NEW))
    monkeypatch.setattr(LoadedSession, "save", lambda *given: (saving.set(), may_save.wait(), save(*given)))
    begun, waiting, last = (asyncio.create_task(service.append(client, says(text))) for text in "abc")
    await asyncio.to_thread(saving.wait)
    begun.cancel()
    waiting.cancel()
    may_save.set()
    assert ((await begun).item_ids, (await last).item_ids, waiting.cancelled()) == ((1,), (2,), True)
