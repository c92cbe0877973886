"""Looking at a session, which changes nothing."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import asdict, replace

from sidecar.draft import Draft
from sidecar.engine import array_alignment, array_passthrough, preparing
from sidecar.engine.array_edits import Past
from sidecar.engine.array_matching import Transcript
from sidecar.engine.status import tokens_by_kind, tokens_by_tool, usage_of
from sidecar.history.state import NULL, Session
from sidecar.sessions.arrays import past_of
from sidecar.sessions.client import Client
from sidecar.sessions.registry import Registry
from sidecar.sessions.stored import Stored
from sidecar.storage.listing import row_of
from sidecar_protocol import reading
from sidecar_protocol.common import SessionParams
from sidecar_protocol.context import ArrayParams, MatchResult, PrepareParams, PrepareResult
from sidecar_protocol.sessions import StatusResult

T = TypeVar("T")

# A page of recall takes a tenth of the budget at most, even in a script that needs a token per character.
_RECALL_SHARE, _LEAST_RECALL_CHARS, _MOST_RECALL_CHARS = 0.1, 1000, 24_000


async def status(registry: Registry, client: Client, params: SessionParams) -> StatusResult:
    live = registry[params.session_id]

    async def command(stored: Stored) -> StatusResult:
        draft, job = live.draft(stored), live.scheduler.running
        options = draft.options
        return StatusResult(
            **asdict(replace(row_of(stored.session), usage=usage_of(draft))),
            by_kind=tokens_by_kind(draft),
            by_tool=tokens_by_tool(draft),
            summaries=draft.history.summaries,
            pins=draft.history.pins,
            options={field.encode_name: getattr(options, field.name) for field in msgspec.structs.fields(options)},
            turn_held=live.windows.holder is not None,
            compacting=job.record(stored.session) if job else None,
        )

    return await live.run(client, command)


async def preview(registry: Registry, client: Client, params: SessionParams) -> PrepareResult:
    live = registry[params.session_id]

    async def command(stored: Stored) -> PrepareResult:
        draft = live.draft(stored)
        return await live.surroundings.in_thread(lambda: preparing.preview(draft))

    return await live.run(client, command)


async def match(registry: Registry, client: Client, params: ArrayParams) -> MatchResult:
    return await _look_at_array(registry, client, params, array_alignment.match)


async def quote(registry: Registry, client: Client, params: ArrayParams) -> PrepareResult:
    return await _look_at_array(registry, client, params, array_passthrough.quote)


async def _look_at_array(
    registry: Registry, client: Client, params: ArrayParams, look: Callable[[Draft, PrepareParams, Transcript, Past], T]
) -> T:
    live = registry[params.session_id]
    array = PrepareParams(params.session_id, params.messages, params.system or NULL, params.tools or NULL)

    async def command(stored: Stored) -> T:
        work = partial(look, live.draft(stored), array, live.arrays.transcript(stored), past_of(stored.store))
        return await live.surroundings.in_thread(work)

    return await live.run(client, command)


async def read_transcript(registry: Registry, client: Client, params: reading.ReadParams) -> reading.ReadResult:
    return await registry[params.session_id].read(client, lambda archive, now: archive.read(now, params))


async def search(registry: Registry, client: Client, params: reading.SearchParams) -> reading.SearchResult:
    return await registry[params.session_id].read(client, lambda archive, now: archive.search(now, params))


async def list_segments(registry: Registry, client: Client, params: SessionParams) -> reading.SegmentListResult:
    return await registry[params.session_id].read(client, lambda archive, now: archive.segments(now))


async def read_segment(
    registry: Registry, client: Client, params: reading.SegmentReadParams
) -> reading.SegmentReadResult:
    return await registry[params.session_id].read(client, lambda archive, now: archive.read_segment(now, params))


async def recall_tools(registry: Registry, client: Client, params: SessionParams) -> reading.RecallToolsResult:
    return await registry[params.session_id].read(client, lambda archive, now: archive.tools(now))


async def recall_call(registry: Registry, client: Client, params: reading.RecallCallParams) -> reading.RecallCallResult:
    return await registry[params.session_id].read(
        client, lambda archive, now: archive.call(now, params, _page_chars(now))
    )


def _page_chars(session: Session) -> int:
    return min(max(int(session.budget * _RECALL_SHARE), _LEAST_RECALL_CHARS), _MOST_RECALL_CHARS)
