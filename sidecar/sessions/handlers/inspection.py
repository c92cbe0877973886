"""Looking at how a session came to be as it is, and at what happens to it next. Neither changes it."""

import asyncio

from sidecar.recall.inspection import timeline, whereabouts
from sidecar.sessions.client import Client
from sidecar.sessions.registry import Registry
from sidecar.sessions.stored import Stored
from sidecar_protocol.common import RevisionResult, SessionParams
from sidecar_protocol.inspection import ExplainParams, ExplainResult, TimelineParams, TimelineResult


async def explain(registry: Registry, client: Client, params: ExplainParams) -> ExplainResult:
    async def start(stored: Stored) -> asyncio.Future[ExplainResult]:
        return stored.start_read(lambda _, now: whereabouts.explain(stored.store, now, params.item_id))

    return await (await registry[params.session_id].run(client, start))


async def read_timeline(registry: Registry, client: Client, params: TimelineParams) -> TimelineResult:
    live = registry[params.session_id]

    async def start(stored: Stored) -> asyncio.Future[TimelineResult]:
        rules = live.draft(stored).rules
        return stored.start_read(lambda _, now: timeline.page(stored.store, now, rules, params.cursor))

    return await (await live.run(client, start))


async def watch(registry: Registry, client: Client, params: SessionParams) -> RevisionResult:
    live = registry[params.session_id]

    async def command(stored: Stored) -> RevisionResult:
        live.windows.join(client)
        live.announce_usage()
        return RevisionResult(stored.session.revision)

    return await live.run(client, command)
