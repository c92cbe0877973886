"""Going back: rewind, fork and redact."""

import asyncio
import time
from functools import partial

from msgspec.structs import replace

from sidecar.draft import Draft
from sidecar.engine import opening
from sidecar.engine.appending import require_revision
from sidecar.engine.arrays import Seen
from sidecar.errors import Refusal
from sidecar.history.events import Rewound
from sidecar.history.state import Session
from sidecar.recall.archive import Archive
from sidecar.sessions.client import Client
from sidecar.sessions.handlers.lifetime import new_session_id
from sidecar.sessions.live import LiveSession
from sidecar.sessions.registry import Registry
from sidecar.sessions.stored import Stored
from sidecar.storage.listing import forks_of
from sidecar_protocol.common import RevisionResult
from sidecar_protocol.sessions import ForkParams, ForkResult, RedactParams, RedactResult, RewindParams

_AGENT_KEEPS_ITS_ARRAY = (
    "The agent keeps its own copy of this conversation, so its next request brings those messages back. "
    "To take them back for good, rewind in the agent."
)


async def rewind(registry: Registry, client: Client, params: RewindParams) -> RevisionResult:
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

        live.windows.require_turn(client)
        await live.commit(stored, decide)
        await stored.refresh_segments()
        if live.draft(stored).options.passthrough:
            client.warn(_AGENT_KEEPS_ITS_ARRAY)
        return RevisionResult(stored.session.revision)

    return await live.run(client, command)


async def fork(registry: Registry, client: Client, params: ForkParams) -> ForkResult:
    if params.to_turn and params.before_item:
        raise Refusal("invalidParams", "Give at most one of toTurn and beforeItem.")
    live, new_id = registry[params.session_id], params.new_session_id or new_session_id()

    async def start_copy(stored: Stored) -> tuple[asyncio.Future[None], Seen | None]:
        def copy(_: Archive, session: Session) -> None:
            point = None
            if params.to_turn or params.before_item:
                point = stored.store.locate(session, to_turn=params.to_turn, before_item=params.before_item)
            stored.store.fork(session, new_id, point, time.time())

        return stored.start_read(copy), live.arrays.carry_over(client, stored.session.transcript_revision)

    async def settle(new: LiveSession, copying: asyncio.Future[None], seen: Seen | None) -> ForkResult:
        """In the fork's own actor, so that nothing uses it half made and a cancellation cannot leave it so."""
        await copying
        await new.commit(await new.load(client), opening.settle_fork)
        if seen:
            new.arrays.remember(client, replace(seen, revision=new.session.transcript_revision))
        await new.unload()
        return ForkResult(new_id)

    with client.progress("Forking the session"):
        copying, seen = await live.run(client, start_copy)
        return await registry[new_id].ask(partial(settle, registry[new_id], copying, seen))


async def redact(registry: Registry, client: Client, params: RedactParams) -> RedactResult:
    live, surroundings = registry[params.session_id], registry.surroundings

    async def command(stored: Stored) -> RedactResult:
        live.scheduler.void("text was redacted")
        await stored.reads_ended()
        before = stored.session
        try:
            stored.session, count = await surroundings.in_thread(partial(stored.redact, params.text, time.time()))
            if stored.session is not before:
                live.announce("redact", from_item=1)
                await live.commit(stored, opening.settle_redaction)
        finally:
            await stored.refresh_segments()  # The derived files go first, so even a failure may have taken them.
        forks = await surroundings.in_thread(partial(forks_of, surroundings.home, live.id))
        return RedactResult(stored.session.revision, count, tuple(forks))

    with client.progress("Redacting"):
        return await live.run(client, command)
