"""Runs a proxy in a thread of its own, so that the caller keeps its signals and its terminal."""

import asyncio
import logging
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Thread

import anyio
import uvicorn

from sidecar.proxy import upstream
from sidecar.proxy.access import SECRET_HEADER, new_secret
from sidecar.proxy.app import RECALL_PATH, App
from sidecar.proxy.config import ProxyConfig
from sidecar.proxy.host import Host, Totals

__all__ = ["SECRET_HEADER", "ProxyConfig", "RunningProxy", "Totals", "running"]

_KEEP_ALIVE_S = 600  # Longer than any agent's own, so that we never close a connection that it is about to use.
_MOST_WARNINGS = 1000


@dataclass(frozen=True)
class RunningProxy:
    port: int
    secret: str
    thread: Thread
    _totals: Totals

    def url(self, route: str = "") -> str:
        return f"http://127.0.0.1:{self.port}/{self.secret}/{route}".rstrip("/")

    def url_without_secret(self, route: str = "") -> str:
        """For requests that carry the secret in `SECRET_HEADER`."""
        return f"http://127.0.0.1:{self.port}/{route}".rstrip("/")

    @property
    def recall_url(self) -> str:
        return self.url() + RECALL_PATH

    def totals(self) -> Totals:
        return replace(self._totals)


@contextmanager
def running(config: ProxyConfig) -> Iterator[RunningProxy]:
    """Raises `OSError` if the port is taken. Connections queue from the start, so the URL can be used at once."""
    config, secret, totals = replace(config, warn=_each_once(config.warn)), config.secret or new_secret(), Totals()
    # An access log would show the secret, and a reply that the provider broke off is no error of ours.
    logging.getLogger("uvicorn.error").disabled = True
    settings = uvicorn.Config(
        "",
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(settings)

    async def serve(listener: socket.socket) -> None:
        async with upstream.new_client() as http, anyio.create_task_group() as tasks:
            host = Host(config, tasks, http, totals)
            host.daemon.start(lambda client: client.drain())  # Starts the daemon while the agent is starting.
            settings.app = App(config, secret, http, host)
            await server.serve([listener])
            await host.daemon.finish()
            tasks.cancel_scope.cancel()

    with socket.create_server(("127.0.0.1", config.port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
        thread = Thread(target=lambda: asyncio.run(serve(listener)), name="proxy", daemon=True)
        proxy = RunningProxy(listener.getsockname()[1], secret, thread, totals)
        thread.start()
        try:
            yield proxy
        finally:
            server.should_exit = True
            thread.join()


def _each_once(warn: Callable[[str], None]) -> Callable[[str], None]:
    """Two warnings are the same if their first sentences differ only in figures."""
    told: set[str] = set()

    def once(message: str) -> None:
        kind = re.sub(r"(?<= )\d[\d,]*", "", message.partition(". ")[0])
        if kind not in told and len(told) < _MOST_WARNINGS:
            told.add(kind)
            warn(message)

    return once
