"""The shared daemon's connections, and the decision that it is no longer needed."""

import asyncio
import logging
import socket
from collections.abc import Callable, Mapping
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from sidecar.rpc.connection import Connection
from sidecar.rpc.link import socket_link
from sidecar.sessions.service import SessionService
from sidecar.version import VERSION

_CHECK_EVERY_S = 2.0

log = logging.getLogger(__name__)


class Listener:
    """`environment` is for clients that dial the socket themselves."""

    def __init__(
        self,
        listening: socket.socket,
        service: SessionService,
        environment: Mapping[str, str],
        idle_exit_s: Callable[[], float],
        stop: asyncio.Event,
    ) -> None:
        self._socket = listening
        self._service = service
        self._environment = environment
        self._idle_exit_s = idle_exit_s
        self._stop = stop
        self._connections: set[Connection] = set()
        self._last_used = anyio.current_time()

    async def serve(self) -> None:
        """Returns once `stop` is set, here or by the caller, and every connection has ended."""
        async with anyio.create_task_group() as clients:
            async with anyio.create_task_group() as chores:
                chores.start_soon(self._accept, clients)
                chores.start_soon(self._stop_when_unused)
                await self._stop.wait()
                chores.cancel_scope.cancel()
            self._socket.close()
            for connection in self._connections:
                connection.dismiss("The sidecar daemon was stopped. Everything that it acknowledged is saved.")

    async def _accept(self, clients: TaskGroup) -> None:
        self._socket.setblocking(False)
        while True:
            await anyio.wait_readable(self._socket)
            try:
                client, _ = self._socket.accept()
            except BlockingIOError:
                continue
            except OSError:  # Out of descriptors, most likely. Those who are connected can go on.
                log.exception("A connection could not be accepted")
                await anyio.sleep(_CHECK_EVERY_S)
                continue
            connection = Connection(socket_link(client), self._service, self._environment, self._make_way)
            self._connections.add(connection)
            clients.start_soon(self._serve_one, connection, client)

    async def _serve_one(self, connection: Connection, client: socket.socket) -> None:
        with client:
            try:
                await connection.serve()
            except Exception:
                log.exception("A connection failed")
        self._connections.remove(connection)
        self._last_used = anyio.current_time()

    def _make_way(self, version: str) -> bool:
        if version != VERSION and not any(connection.in_use for connection in self._connections):
            log.info("Making way for another version")
            self._stop.set()
        return self._stop.is_set()

    async def _stop_when_unused(self) -> None:
        path = Path(self._socket.getsockname())
        while True:
            limit = self._idle_exit_s()
            await anyio.sleep(min(limit, _CHECK_EVERY_S))
            expired = anyio.current_time() - self._last_used >= limit
            # Without its socket file nobody can reach this daemon, and its lock keeps a new one out.
            if not self._connections and (expired or not path.exists()):
                log.info("No longer in use")
                self._stop.set()
