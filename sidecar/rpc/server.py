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
from sidecar.process import system
from sidecar.process.lifecycle import Claim, on_stop_signal
from sidecar.process.logs import log_path, start_logging
from sidecar.rpc import lsp
from sidecar.rpc.connection import Connection
from sidecar.rpc.messages import AttachParams, Fault
from sidecar.sessions.service import SessionService
from sidecar.version import VERSION

_CHECK_EVERY_S = 0.25
_STOPPED = "The sidecar daemon was stopped. Everything that it acknowledged is saved."
_DISPLACED = "The sidecar daemon has stopped, because its home was moved, deleted or replaced. Reconnect to go on."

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


def serve_shared(claim: Claim, environment: Mapping[str, str], on_ready: Callable[[], None]) -> int:
    """Serves every client until the daemon is stopped or long unused, and returns the exit status."""

    async def serve(service: SessionService, configuration: Configuration) -> int:
        server = _SharedServer(claim, service, configuration, environment)
        on_stop_signal(server.stopping.set)
        on_ready()
        await server.serve()
        return 0

    return _run(claim.home, serve)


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

    def __init__(
        self, claim: Claim, service: SessionService, configuration: Configuration, environment: Mapping[str, str]
    ) -> None:
        self.stopping = asyncio.Event()
        self._claim = claim
        self._service = service
        self._configuration = configuration
        self._environment = environment
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._last_used = anyio.current_time()

    async def serve(self) -> None:
        """Returns once the server is stopping and every connection has ended."""
        while True:
            async with system.accepting(self._claim.listener, self._accept):
                await self._wait_while_reachable()
            if self.stopping.is_set() or not self._listen_again():
                break
        for connection in self._connections:
            connection.dismiss(_DISPLACED if self._claim.is_lost else _STOPPED)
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

    def _make_way(self, forwarder: AttachParams) -> bool:
        """Refuses a forwarder of another home, and stops for one of another version if no client is here.

        Returns whether the server is stopping.
        """
        if self._claim.is_lost:
            self._stop("The home has gone")
        elif (home := _home_of(forwarder)) and self._claim.is_other_home(home):
            raise Fault(f"This daemon serves {self._claim.home}, not {home}. Delete the folder `run` in the latter.")
        elif forwarder.version != VERSION and not any(connection.in_use for connection in self._connections):
            self._stop("Making way for another version")
        return self.stopping.is_set()

    async def _wait_while_reachable(self) -> None:
        """Returns when the server is to stop, or its socket or record has gone."""
        while not self.stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), _CHECK_EVERY_S)
            is_idle = anyio.current_time() - self._last_used >= self._configuration.daemon.idle_exit_s
            if self._claim.is_lost:
                self._stop("The home has gone")
            elif self._claim.is_stop_requested:
                self.stopping.set()
            elif is_idle and not self._connections:
                self._stop("No longer in use")
            elif not self._claim.is_reachable:
                return

    def _listen_again(self) -> bool:
        try:
            self._claim.listen()
        except OSError as error:
            log.warning("Cannot listen again: %s", error)
            self.stopping.set()
        return not self.stopping.is_set()

    def _stop(self, why: str) -> None:
        log.info(why)
        self.stopping.set()


def _home_of(forwarder: AttachParams) -> Path | None:
    """The home that a forwarder aims at. Older ones do not say, but their environment may."""
    named = forwarder.home or forwarder.environment.get("SIDECAR_HOME")
    path = Path(forwarder.environment.get("PWD", ""), named or "")
    return path if named and path.is_absolute() else None
