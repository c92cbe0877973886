"""Runs the daemon: a `SessionService`, and its connections, on a private socket or the shared one."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

import anyio

from sidecar.config.configuration import Configuration
from sidecar.process.lifecycle import on_stop_signal
from sidecar.process.logs import log_path, start_logging
from sidecar.rpc import lsp
from sidecar.rpc.connection import Connection
from sidecar.sessions.service import SessionService
from sidecar.version import VERSION

_CHECK_EVERY_S = 2.0

log = logging.getLogger(__name__)


def serve_private(home: Path, client: socket.socket) -> int:
    """Serves one client until it leaves, and returns the exit status."""

    async def serve(service: SessionService, _: Configuration) -> int:
        reader, writer = await asyncio.open_connection(sock=client.dup())
        connection = Connection(reader, writer, service, os.environ)
        on_stop_signal(connection.end)
        await connection.serve()
        return connection.exit_status

    return _run(home, serve)


def serve_shared(
    home: Path, listening: socket.socket, environment: Mapping[str, str], on_ready: Callable[[], None]
) -> int:
    """Serves every client until the daemon is stopped or long unused, and returns the exit status."""

    async def serve(service: SessionService, configuration: Configuration) -> int:
        server = _SharedServer(service, configuration, environment)
        on_stop_signal(server.stopping.set)
        on_ready()
        await server.serve(listening)
        return 0

    return _run(home, serve)


def _run(home: Path, serve: Callable[[SessionService, Configuration], Awaitable[int]]) -> int:
    async def main() -> int:
        configuration = Configuration(os.environ)
        async with SessionService.running(home, configuration) as service:
            lsp.initialize_result()  # cattrs compiles on first use, which no client should wait for.
            return await serve(service, configuration)

    start_logging(home)
    log.info("Version %s started", VERSION)
    try:
        status = anyio.run(main, backend_options={"loop_factory": asyncio.SelectorEventLoop})
    except Exception as error:
        log.exception("The daemon failed")
        cause = error if isinstance(error, OSError) else type(error).__name__
        print(f"sidecar: the daemon failed: {cause}. See {log_path(home)}.", file=sys.stderr)
        return 1
    log.info("Stopped")
    return status


class _SharedServer:
    """Accepts clients, and stops when nobody needs it. `environment` is for those that dial the socket themselves."""

    def __init__(self, service: SessionService, configuration: Configuration, environment: Mapping[str, str]) -> None:
        self.stopping = asyncio.Event()
        self._service = service
        self._configuration = configuration
        self._environment = environment
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._last_used = anyio.current_time()

    async def serve(self, listening: socket.socket) -> None:
        """Returns once the server is stopping and every connection has ended."""
        server = await asyncio.start_server(self._accept, sock=listening, backlog=socket.SOMAXCONN)
        await self._wait_until_unneeded(Path(listening.getsockname()))
        server.close()
        for connection in self._connections:
            connection.dismiss("The sidecar daemon was stopped. Everything that it acknowledged is saved.")
        await asyncio.gather(*self._connections.values())

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self.stopping.is_set():
            writer.close()
        else:
            connection = Connection(reader, writer, self._service, self._environment, self._make_way)
            self._connections[connection] = asyncio.create_task(self._serve_one(connection))

    async def _serve_one(self, connection: Connection) -> None:
        try:
            await connection.serve()
        except Exception:
            log.exception("A connection failed")
        del self._connections[connection]
        self._last_used = anyio.current_time()

    def _make_way(self, version: str) -> bool:
        """Stops for a forwarder of another version if no client is here, and says whether the server is stopping."""
        if version != VERSION and not any(connection.in_use for connection in self._connections):
            log.info("Making way for another version")
            self.stopping.set()
        return self.stopping.is_set()

    async def _wait_until_unneeded(self, socket_path: Path) -> None:
        while True:
            limit = self._configuration.daemon.idle_exit_s
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), min(limit, _CHECK_EVERY_S))
                return
            is_idle = anyio.current_time() - self._last_used >= limit
            # Without its socket file nobody can reach this daemon, and its lock keeps a new one out.
            if not self._connections and (is_idle or not socket_path.exists()):
                log.info("No longer in use")
                self.stopping.set()
                return
