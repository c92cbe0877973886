"""Appending, pinning, dropping, and the turn's lease."""

from collections.abc import Awaitable, Sequence
from functools import partial

from sidecar.dialects.registry import parser
from sidecar.draft import Draft
from sidecar.engine import appending, curating, reasoning
from sidecar.engine.arrivals import ReadAhead
from sidecar.engine.repair import repair
from sidecar.history import ranges
from sidecar.history.apply import entry_of
from sidecar.history.items import Entry
from sidecar.sessions.client import Client
from sidecar.sessions.registry import Registry
from sidecar.sessions.stored import Stored
from sidecar_protocol.common import RevisionResult
from sidecar_protocol.sessions import AppendParams, AppendResult, DropParams, PinParams, TurnParams


async def append(registry: Registry, client: Client, params: AppendParams) -> AppendResult:
    live = registry[params.session_id]

    async def command(reading: Awaitable[ReadAhead | None] | None, stored: Stored) -> AppendResult:
        only_steers = bool(params.info) and all(info and info.steer for info in params.info or ())
        if not only_steers and params.idempotency_key not in stored.session.receipts:
            live.windows.require_turn(client)
        ahead = await reading if reading else None
        result = await live.commit(stored, lambda draft: appending.append(draft, params, ahead))
        live.consider_prefire(stored)
        return result

    with live.reader.reading(live.stored, params.messages) as reading:
        return await live.run(client, partial(command, reading))


async def pin(registry: Registry, client: Client, params: PinParams) -> RevisionResult:
    curating.require_one_target(params)
    live = registry[params.session_id]

    async def command(stored: Stored) -> RevisionResult:
        def decide(draft: Draft) -> None:
            curating.pin(draft, params.text or _originals(stored, [params.item_id or 0])[0])

        await live.commit(stored, decide)
        return RevisionResult(stored.session.revision)

    return await live.run(client, command)


async def unpin(registry: Registry, client: Client, params: PinParams) -> RevisionResult:
    curating.require_one_target(params)

    def decide(draft: Draft) -> RevisionResult:
        curating.unpin(draft, params)
        return RevisionResult(draft.result().revision)

    return await registry[params.session_id].change(client, decide)


async def drop(registry: Registry, client: Client, params: DropParams) -> RevisionResult:
    live = registry[params.session_id]

    async def command(stored: Stored) -> RevisionResult:
        live.windows.require_turn(client)
        await live.commit(stored, lambda draft: curating.drop(draft, _originals(stored, params.item_ids)))
        await stored.refresh_segments()
        return RevisionResult(stored.session.revision)

    return await live.run(client, command)


async def begin_turn(registry: Registry, client: Client, params: TurnParams) -> RevisionResult:
    live = registry[params.session_id]

    async def command(stored: Stored) -> RevisionResult:
        if not params.force:
            live.windows.require_turn(client)
        if client.connected and live.windows.holder is not client:
            live.windows.holder = client
            live.announce("turn")
        return RevisionResult(stored.session.revision)

    return await live.run(client, command)


async def end_turn(registry: Registry, client: Client, params: TurnParams) -> RevisionResult:
    live = registry[params.session_id]

    def decide(draft: Draft) -> None:
        repair(draft)
        reasoning.unbind(draft)

    async def command(stored: Stored) -> RevisionResult:
        if not params.force:
            live.windows.require_turn(client)
        await live.commit(stored, decide)
        if live.windows.holder:
            live.windows.holder = None
            live.announce("turn")
        return RevisionResult(stored.session.revision)

    return await live.run(client, command)


def _originals(stored: Stored, item_ids: Sequence[int]) -> list[Entry]:
    curating.require_items(stored.session, item_ids)
    parse = parser(stored.session.dialect)
    return [entry_of(original.event, parse) for original in stored.store.originals(ranges.of(item_ids))]
