"""Runs the daemon's process: joins a service to standard input and output, or to the shared socket."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import anyio

from sidecar.config.configuration import Configuration
from sidecar.process.logs import log_path, start_logging
from sidecar.process.tuning import tune
from sidecar.rpc import lsp
from sidecar.rpc.connection import Connection
from sidecar.rpc.link import Link
from sidecar.rpc.listener import Listener
from sidecar.sessions.service import SessionService
from sidecar.version import VERSION

_Serve = Callable[[SessionService, Configuration, asyncio.Event], Awaitable[int]]

log = logging.getLogger(__name__)


def serve_link(home: Path, link: Link) -> int:
    """Serves one client until it leaves, and returns the exit status."""

    async def serve(service: SessionService, _: Configuration, stop: asyncio.Event) -> int:
        connection = Connection(link, service, os.environ)

        async def end_on_stop() -> None:
            await stop.wait()
            connection.end()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(end_on_stop)
            await connection.serve()
            stop.set()
        return connection.exit_status

    return _run(home, serve)


def serve_socket(
    home: Path,
    listening: socket.socket,
    environment: Mapping[str, str],
    on_ready: Callable[[], None],
) -> int:
    """Serves every window until it is stopped or long unused, and returns the exit status."""

    async def serve(service: SessionService, configuration: Configuration, stop: asyncio.Event) -> int:
        on_ready()
        await Listener(listening, service, environment, lambda: configuration.daemon.idle_exit_s, stop).serve()
        return 0

    return _run(home, serve)


def _run(home: Path, serve: _Serve) -> int:
    async def main() -> int:
        stop = asyncio.Event()
        _set_on_signals(stop)
        configuration = Configuration(os.environ)
        async with SessionService.running(home, configuration) as service:
            lsp.initialize_result()  # cattrs compiles on first use, which no window should wait for.
            tune()
            return await serve(service, configuration, stop)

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


def _set_on_signals(stop: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        if sys.platform == "win32":
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        else:
            loop.add_signal_handler(number, stop.set)
