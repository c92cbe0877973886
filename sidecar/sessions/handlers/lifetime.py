"""Opening, listing, closing and deleting sessions."""

import time
import uuid
from functools import partial

from sidecar.config.layers import merged_options
from sidecar.engine import opening
from sidecar.errors import Refusal
from sidecar.history.apply import start
from sidecar.history.events import Change
from sidecar.sessions.client import Client
from sidecar.sessions.live import LiveSession
from sidecar.sessions.registry import Registry
from sidecar.sessions.stored import Stored
from sidecar.storage.listing import row_of, stored_rows
from sidecar.storage.store import Store, delete_unopened, exists
from sidecar_protocol.common import Empty, SessionParams
from sidecar_protocol.sessions import ListParams, ListResult, OpenParams, OpenResult, SessionRow

_PAGE = 200


def new_session_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"


async def open_session(registry: Registry, client: Client, params: OpenParams) -> OpenResult:
    live, surroundings = registry[params.session_id or new_session_id()], registry.surroundings

    async def command() -> OpenResult:
        live.windows.called_by(client)
        if live.stored and live.stored.has_failed:
            await live.unload()  # Its log may have been edited, replaced or removed.
        created = not live.stored and not await surroundings.in_thread(partial(exists, surroundings.home, live.id))
        stored = await (_create(live, params) if created else _join(live, client, params))
        live.windows.join(client, opens=True)
        for problem in surroundings.configuration.problems:
            client.warn(problem)
        live.announce_usage()
        session = stored.session
        return OpenResult(session.id, session.revision, created, session.dialect, session.profile.model, live.warnings)

    return await live.ask(command)


async def _create(live: LiveSession, params: OpenParams) -> Stored:
    surroundings, now = live.surroundings, time.time()
    created = opening.creation(live.id, params, merged_options({}, params.options or {}))
    live.drafting.settings(created.profile)  # Refuses a bad environment before anything is stored.
    session = start(created, now)
    session.revision, session.updated_at = 1, now
    await surroundings.vocabulary.cached()
    store = await surroundings.in_thread(partial(Store.create, surroundings.home, Change(1, now, (created,)), session))
    live.stored = Stored(surroundings, store, session)
    return live.stored


async def _join(live: LiveSession, client: Client, params: OpenParams) -> Stored:
    stored = await live.load(client)
    options = merged_options(stored.session.profile.options, params.options or {})
    profile = opening.reopened(stored.session, params, options)
    live.drafting.settings(profile)  # Refuses options that clash, even if nothing would be stored.
    if profile != stored.session.profile:
        await live.commit(stored, lambda draft: opening.configure(draft, profile), profile)
    return stored


async def list_sessions(registry: Registry, _: Client, params: ListParams) -> ListResult:
    surroundings = registry.surroundings
    loaded = {live.id: row_of(live.stored.session) for live in registry.all() if live.stored}
    on_disk, unreadable = await surroundings.in_thread(partial(stored_rows, surroundings.home, loaded))
    rows = [
        row
        for row in sorted([*loaded.values(), *on_disk], key=_recency, reverse=True)
        if params.workspace in (None, row.workspace) and params.parent_id in (None, row.parent_id)
    ]
    if params.cursor is not None:
        after = _position(params.cursor)
        rows = [row for row in rows if _recency(row) < after]
    cursor = "{!r} {}".format(*_recency(rows[_PAGE - 1])) if len(rows) > _PAGE else None
    return ListResult(tuple(rows[:_PAGE]), cursor, () if params.cursor else tuple(unreadable))


def _recency(row: SessionRow) -> tuple[float, str]:
    return row.updated_at, row.session_id


def _position(cursor: str) -> tuple[float, str]:
    updated_at, _, session_id = cursor.partition(" ")
    try:
        return float(updated_at), session_id
    except ValueError:
        raise Refusal("invalidParams", "That cursor did not come from session/list.", field="cursor") from None


async def close(registry: Registry, client: Client, params: SessionParams) -> Empty:
    live, surroundings = registry[params.session_id], registry.surroundings

    async def command() -> Empty:
        if not live.stored and not await surroundings.in_thread(partial(exists, surroundings.home, live.id)):
            raise Refusal("unknownSession", f"There is no session {live.id!r}.")
        registry.close(live, client)
        job = live.scheduler.running
        if not (live.windows.following or live.windows.holder or (job and job.waiters)):
            await live.unload()
        return Empty()

    return await live.ask(command)


async def delete(registry: Registry, _: Client, params: SessionParams) -> Empty:
    live, surroundings = registry[params.session_id], registry.surroundings

    async def command() -> Empty:
        await live.unload()
        await surroundings.in_thread(partial(delete_unopened, surroundings.home, live.id))
        live.announce("delete")
        live.start_afresh()
        return Empty()

    return await live.ask(command)
