"""The real `sidecar` command around a small service whose behaviour a test picks by session id.

ECHO_VERSION makes it pose as another version.
"""

import asyncio
import os
import sys
import types
from contextlib import asynccontextmanager

import msgspec

import sidecar.version
from sidecar.daemon.transport.interface import PeerFailed
from sidecar.errors import Refusal
from sidecar_protocol.common import SessionParams
from sidecar_protocol.context import CompleteResult
from sidecar_protocol.methods import REQUESTS

COMMAND = (sys.executable, "-P", __file__)


class Echo:
    def __init__(self):
        self.handlers = dict.fromkeys(REQUESTS, self.handle)
        self.started = []
        self.left = 0
        self.released = asyncio.Event()
        self.background = set()

    async def handle(self, peer, params):
        name = getattr(params, "session_id", None) or ""
        self.started.append(name)
        return await getattr(self, "do_" + name, self.do_echo)(peer, params)

    async def document(self, peer, uri):
        return f"text of {uri}"

    def is_busy_since(self, moment):
        return False

    def leave(self, peer):
        self.left += 1

    async def do_echo(self, peer, params):
        return params

    async def do_count(self, peer, params):
        return [len(message) for message in params.messages]

    async def do_state(self, peer, params):
        return {"started": self.started, "left": self.left, "offers": peer.offers_model, "pid": os.getpid()}

    async def do_environment(self, peer, params):
        return peer.environment.get("WINDOW")

    async def do_big(self, peer, params):
        return "x" * params.expect_tokens

    async def do_slow(self, peer, params):
        await asyncio.sleep(0.1)
        return params

    async def do_hold(self, peer, params):
        await self.released.wait()
        return params

    async def do_release(self, peer, params):
        self.released.set()

    async def do_refuse(self, peer, params):
        raise Refusal("revisionConflict", "Too late.", revision=7)

    async def do_crash(self, peer, params):
        print(params.query, flush=True)
        asyncio.get_running_loop().call_soon(int, params.query)
        raise ExceptionGroup(params.query, [KeyError(params.query)])

    async def do_unencodable(self, peer, params):
        return object()

    async def do_ask(self, peer, params):
        try:
            return await peer.request("model/complete", SessionParams("ask"), CompleteResult)
        except PeerFailed as error:
            return {"failed": str(error)}

    async def do_progress(self, peer, params):
        with peer.progress("Working") as report:
            report("half")

    async def do_later(self, peer, params):
        async def work():
            await self.released.wait()
            await self.do_progress(peer, params)

        self.background.add(asyncio.create_task(work()))

    async def do_step(self, peer, params):
        peer.notify("session/usage", SessionParams("step"))
        peer.warn("careful")
        return msgspec.Raw(b"[1.0,  2]")


@asynccontextmanager
async def open_service(home, configuration):
    yield Echo()
    (home / "closed").touch()


if __name__ == "__main__":
    sidecar.version.VERSION = os.environ.get("ECHO_VERSION", sidecar.version.VERSION)
    sys.modules["sidecar.daemon.service"] = types.SimpleNamespace(open_service=open_service)
    from sidecar.cli.main import main

    main()
