"""The sessions side of the daemon, as the transport sees it."""

import logging
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio

from sidecar import json_text
from sidecar.config.configuration import Configuration
from sidecar.recall import uris
from sidecar.sessions.client import Client, Handler, Service
from sidecar.sessions.handlers import HANDLERS
from sidecar.sessions.registry import Registry
from sidecar.sessions.surroundings import Surroundings
from sidecar.sessions.vocabulary import Vocabulary

_log = logging.getLogger(__name__)


class _Sessions:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.handlers: Mapping[str, Handler] = {name: partial(each, registry) for name, each in HANDLERS.items()}

    async def document(self, client: Client, uri: str) -> str:
        address = uris.parse(uri)
        return await self._registry[address.session_id].read(
            client, lambda archive, now: archive.document(now, address)
        )

    def is_busy_since(self, moment: float) -> bool:
        return self._registry.surroundings.traffic.changed_at > moment

    def leave(self, client: Client) -> None:
        self._registry.leave(client)


@asynccontextmanager
async def open_service(home: Path, configuration: Configuration) -> AsyncIterator[Service]:
    vocabulary = Vocabulary(os.environ)
    vocabulary.start()
    async with anyio.create_task_group() as background:
        calls = anyio.CapacityLimiter(configuration.daemon.max_summary_calls)
        surroundings = Surroundings(home, configuration, vocabulary, background, calls)
        json_text.between_pieces = surroundings.traffic.give_way
        registry = Registry(surroundings)
        _take_up(configuration, registry)
        background.start_soon(configuration.watch, partial(_take_up, configuration, registry))
        background.start_soon(registry.keep_sweeping)
        try:
            yield _Sessions(registry)
        finally:
            with anyio.CancelScope(shield=True):
                await registry.unload_all()
            background.cancel_scope.cancel()
            for threads in (surroundings.threads, surroundings.spare_thread):
                threads.shutdown(wait=False, cancel_futures=True)


def _take_up(configuration: Configuration, registry: Registry) -> None:
    """Sessions resolve their own settings on their next call."""
    registry.surroundings.summary_calls.total_tokens = configuration.daemon.max_summary_calls
    clients = {client for live in registry.all() for client in live.windows.following}
    for problem in configuration.problems:
        _log.warning("%s", problem)
        for client in clients:
            client.warn(problem)
