"""The real `sidecar` command around a small service whose behaviour a test picks by session id.

ECHO_VERSION makes it pose as another version.
"""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import msgspec

import sidecar.version
from sidecar.errors import Refusal
from sidecar.sessions.clients import ClientFailed
from sidecar_protocol.common import SessionParams
from sidecar_protocol.context import CompleteResult
from sidecar_protocol.methods import REQUESTS

COMMAND = (sys.executable, "-P", __file__)


class Echo:
    def __init__(self):
        self.started = []
        self.left = 0
        self.released = asyncio.Event()
        self.background = set()

    async def handle(self, client, params):
        name = getattr(params, "session_id", None) or ""
        self.started.append(name)
        return await getattr(self, "do_" + name, self.do_echo)(client, params)

    async def document(self, client, uri):
        return f"text of {uri}"

    def leave(self, client):
        self.left += 1

    async def do_echo(self, client, params):
        return params

    async def do_count(self, client, params):
        return [len(message) for message in params.messages]

    async def do_state(self, client, params):
        return {"started": self.started, "left": self.left, "offers": client.offers_model, "pid": os.getpid()}

    async def do_environment(self, client, params):
        return client.environment.get("CLIENT")

    async def do_big(self, client, params):
        return "x" * params.expect_tokens

    async def do_heldbig(self, client, params):
        await self.released.wait()
        return await self.do_big(client, params)

    async def do_slow(self, client, params):
        await asyncio.sleep(0.1)
        return params

    async def do_hold(self, client, params):
        await self.released.wait()
        return params

    async def do_release(self, client, params):
        self.released.set()

    async def do_refuse(self, client, params):
        raise Refusal("revisionConflict", "Too late.", revision=7)

    async def do_crash(self, client, params):
        print(params.query, flush=True)
        asyncio.get_running_loop().call_soon(int, params.query)
        raise ExceptionGroup(params.query, [KeyError(params.query)])

    async def do_unencodable(self, client, params):
        return object()

    async def do_ask(self, client, params):
        try:
            return await client.request("model/complete", SessionParams("ask"), CompleteResult)
        except ClientFailed as error:
            return {"failed": str(error)}

    async def do_progress(self, client, params):
        with client.progress("Working") as report:
            report("half")

    async def do_later(self, client, params):
        async def work():
            await self.released.wait()
            await self.do_progress(client, params)

        self.background.add(asyncio.create_task(work()))

    async def do_step(self, client, params):
        client.notify("session/usage", SessionParams("step"))
        client.warn("careful")
        return msgspec.Raw(b"[1.0,  2]")


@asynccontextmanager
async def open_service(home, configuration):
    yield Echo()
    (home / "closed").touch()


if __name__ == "__main__":
    sidecar.version.VERSION = os.environ.get("ECHO_VERSION", sidecar.version.VERSION)
    from sidecar.cli.main import main
    from sidecar.rpc.methods import METHODS
    from sidecar.sessions.service import SessionService

    METHODS.update(dict.fromkeys(REQUESTS, Echo.handle))
    SessionService.running = open_service
    main()
