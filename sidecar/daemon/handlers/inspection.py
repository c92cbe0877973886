"""Looking at how a session came to be as it is, and at what happens to it next. Neither changes it."""

import asyncio

from sidecar.daemon.registry import Registry
from sidecar.daemon.stored import Stored
from sidecar.daemon.transport.interface import Peer
from sidecar.recall.inspection import timeline, whereabouts
from sidecar_protocol.common import RevisionResult, SessionParams
from sidecar_protocol.inspection import ExplainParams, ExplainResult, TimelineParams, TimelineResult


async def explain(registry: Registry, peer: Peer, params: ExplainParams) -> ExplainResult:
    async def start(stored: Stored) -> asyncio.Future[ExplainResult]:
        return stored.start_read(lambda _, now: whereabouts.explain(stored.store, now, params.item_id))

    return await (await registry[params.session_id].run(peer, start))


async def read_timeline(registry: Registry, peer: Peer, params: TimelineParams) -> TimelineResult:
    live = registry[params.session_id]

    async def start(stored: Stored) -> asyncio.Future[TimelineResult]:
        rules = live.draft(stored).rules
        return stored.start_read(lambda _, now: timeline.page(stored.store, now, rules, params.cursor))

    return await (await live.run(peer, start))


async def watch(registry: Registry, peer: Peer, params: SessionParams) -> RevisionResult:
    live = registry[params.session_id]

    async def command(stored: Stored) -> RevisionResult:
        live.windows.join(peer)
        live.announce_usage()
        return RevisionResult(stored.session.revision)

    return await live.run(peer, command)
