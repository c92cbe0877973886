"""Going back: rewind, fork and redact."""

import asyncio
import time
from functools import partial

from sidecar.daemon.handlers.lifetime import new_session_id
from sidecar.daemon.registry import Registry
from sidecar.daemon.stored import Stored
from sidecar.daemon.transport.interface import Peer
from sidecar.draft import Draft
from sidecar.engine import opening
from sidecar.engine.appending import require_revision
from sidecar.errors import Refusal
from sidecar.history.events import Rewound
from sidecar.history.state import Session
from sidecar.recall.archive import Archive
from sidecar.storage.listing import forks_of
from sidecar_protocol.common import RevisionResult
from sidecar_protocol.sessions import ForkParams, ForkResult, RedactParams, RedactResult, RewindParams


async def rewind(registry: Registry, peer: Peer, params: RewindParams) -> RevisionResult:
    if sum(each is not None for each in (params.to_turn, params.before_item, params.to_revision)) != 1:
        raise Refusal("invalidParams", "Give exactly one of toTurn, beforeItem and toRevision.")
    live = registry[params.session_id]

    async def command(stored: Stored) -> RevisionResult:
        def decide(draft: Draft) -> None:
            require_revision(draft.base, params.expected_revision)
            if params.to_revision:
                point = Rewound(params.to_revision)
            else:
                point = stored.store.locate(draft.base, to_turn=params.to_turn, before_item=params.before_item)
            opening.rewind(draft, point, stored.store.state_at(point.revision, point.before_item))

        live.windows.require_turn(peer)
        await live.commit(stored, decide)
        await live.refresh_segments(stored)
        return RevisionResult(stored.session.revision)

    return await live.run(peer, command)


async def fork(registry: Registry, peer: Peer, params: ForkParams) -> ForkResult:
    if params.to_turn and params.before_item:
        raise Refusal("invalidParams", "Give at most one of toTurn and beforeItem.")
    live, new_id = registry[params.session_id], params.new_session_id or new_session_id()

    async def start_copy(stored: Stored) -> asyncio.Future[None]:
        def copy(_: Archive, session: Session) -> None:
            point = None
            if params.to_turn or params.before_item:
                point = stored.store.locate(session, to_turn=params.to_turn, before_item=params.before_item)
            stored.store.fork(session, new_id, point, time.time())

        return stored.start_read(copy)

    with peer.progress("Forking the session"):
        await (await live.run(peer, start_copy))
    await registry[new_id].change(peer, opening.settle_fork)
    return ForkResult(new_id)


async def redact(registry: Registry, peer: Peer, params: RedactParams) -> RedactResult:
    live, surroundings = registry[params.session_id], registry.surroundings

    async def command(stored: Stored) -> RedactResult:
        live.scheduler.void("text was redacted")
        await stored.reads_ended()
        before = stored.session
        stored.session, count = await surroundings.in_thread(partial(stored.redact, params.text, time.time()))
        if stored.session is not before:
            await live.commit(stored, opening.settle_redaction)
            live.announce("redact", from_item=1)
        await live.refresh_segments(stored)
        forks = await surroundings.in_thread(partial(forks_of, surroundings.home, live.id))
        return RedactResult(stored.session.revision, count, tuple(forks))

    with peer.progress("Redacting"):
        return await live.run(peer, command)
