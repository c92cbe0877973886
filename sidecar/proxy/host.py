"""The proxy as a host of the daemon: it has each request prepared, reports how it went, and writes the summaries."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import httpx2
import msgspec
from anyio.abc import TaskGroup
from msgspec import Raw
from msgspec.structs import replace

import sidecar_protocol as wire
from sidecar.config.configuration import Configuration
from sidecar.config.places import home
from sidecar.dialects.content import as_text
from sidecar.dialects.provider_errors import may_be_mended
from sidecar.dialects.registry import dialect_named
from sidecar.history.state import NULL
from sidecar.proxy.config import ProxyConfig
from sidecar.proxy.conversations import Conversation, Conversations, Prepared
from sidecar.proxy.credentials import Withheld, daemon_environment
from sidecar.proxy.daemon_link import SUMMARY_WAIT_S, DaemonLink
from sidecar.proxy.model_windows import ModelWindows
from sidecar.proxy.openings import Openings
from sidecar.proxy.redactions import Redactions
from sidecar.proxy.requests import ModelRequest
from sidecar.proxy.routing import Router
from sidecar.proxy.summaries import SummaryCallFailed, ask_for_summary
from sidecar_client import AsyncClient, SidecarError, UnknownSession
from sidecar_client._replies import Reply
from sidecar_protocol.recall_tools import SEARCH_TOOL

# The daemon stores settings, so it gets only those that bear on the size of a request or of a summary call, or
# on how long it stays cached.
_SETTINGS = (
    "thinking",
    "reasoning",
    "reasoning_effort",
    "cache_control",
    "prompt_cache_options",
    "prompt_cache_retention",
    "generationConfig",
)
_MOST_RESUMABLE = 8
_LONGEST_STORING_S = 2  # Past this it is waiting for a summary, which must hold up no other request.


@dataclass
class Totals:
    """`tokens_saved` is an estimate of the input that was not sent, less the input of the summary calls."""

    sessions: int = 0
    compactions: int = 0
    tokens_saved: int = 0


class Outgoing(NamedTuple):
    """`body` is None where the request goes as it came. Only a stored one has a `revision` to report on.

    One that `may_be_step` was not stored, although nothing says that it is a side request.
    """

    body: bytes | None = None
    conversation: Conversation | None = None
    revision: int | None = None
    tokens_saved: int = 0
    may_be_step: bool = False


class _Scrubbed(msgspec.Struct):
    messages: list[Raw] | None = None
    system: Raw = NULL


class Host:
    def __init__(self, config: ProxyConfig, tasks: TaskGroup, http: httpx2.AsyncClient, totals: Totals) -> None:
        configuration = Configuration(os.environ)
        self._config, self._http, self._totals = config, http, totals
        self._conversations, self._openings = Conversations(), Openings(home())
        self._redactions = Redactions(home())
        self._router = Router(config, self._conversations, self._openings)
        self._windows = ModelWindows(config, configuration, http)
        self._routing: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._session_ids: set[str] = set()
        environment = daemon_environment(os.environ, configuration.key_variables)
        self.daemon = DaemonLink(tasks, environment, self._complete, self._listen)

    async def prepare(self, request: ModelRequest) -> Outgoing:
        """Never fails: whatever goes wrong here must not cost the agent its request. A retry is taken for a step."""
        try:
            return await self.daemon.call(partial(self._prepare, request))
        except Exception as error:
            cause = str(error) if isinstance(error, SidecarError) else f"It failed with {type(error).__name__}."
            self._config.warn(f"Requests go on without the daemon, and no room is made, until it serves again. {cause}")
        return Outgoing(await self._without_daemon(request))

    async def _without_daemon(self, request: ModelRequest) -> bytes | None:
        """The last prepared request plus what is new, or else the request itself, less any redacted text."""
        nearest = self._conversations.nearest(request)
        senders = (request.name, nearest, self._conversations.latest_of(request.client))
        session_ids = [each.session_id for each in senders if each]
        session_ids += [session_id for session_id, _ in self._openings.sessions(request)]
        scrub = (await asyncio.to_thread(self._redactions.filter_for, session_ids)).message
        if nearest and (body := await asyncio.to_thread(nearest.without_daemon, request, scrub)):
            return body
        given = [request.system, *request.messages]
        system, *messages = scrubbed = await asyncio.to_thread(list[Raw], map(scrub, given))
        return request.body(messages, system) if scrubbed != given else None

    def follow(self, outgoing: Outgoing, reply: Reply) -> None:
        """Keeps a reply while it arrives, since an agent may run a tool before the stream has ended."""
        if conversation := outgoing.conversation:
            conversation.replies.append(reply)
            if outgoing.revision is None:
                conversation.side_reply = reply

    def report(self, outgoing: Outgoing, reply: Reply) -> None:
        """Of a reply that the agent has. An error in the middle of it is mended for the agent's own retry."""
        self._totals.tokens_saved += outgoing.tokens_saved
        if (reply.usage or reply.error) and outgoing.conversation and outgoing.revision is not None:
            error = _reportable(outgoing.conversation, wire.ProviderError(reply.error)) if reply.error else None
            usage = None if error else reply.usage
            params = wire.ReportParams(outgoing.conversation.session_id, usage, error, outgoing.revision)
            self.daemon.start(lambda client: client.request("context/report", params))

    async def says_retry(self, outgoing: Outgoing, error: wire.ProviderError) -> bool:
        """Whether the next attempt will differ. Only a stored request can be mended, so one in doubt is stored next."""
        if not outgoing.conversation or outgoing.revision is None:
            return outgoing.may_be_step and may_be_mended(error.status, error.body)
        session_id, revision = outgoing.conversation.session_id, outgoing.revision
        error = _reportable(outgoing.conversation, error)
        try:
            result = await self.daemon.call(
                lambda client: client.session(session_id).report(error=error, revision=revision)
            )
        except SidecarError:
            return False
        return result.retry

    async def recall(self, tool: str, arguments: Any, thread_id: Any) -> wire.RecallCallResult:
        caller = self._conversations.caller_of(tool, arguments, thread_id)
        if caller is None:
            return wire.RecallCallResult("Nothing is stored yet, so nothing has left the conversation.", is_error=True)
        try:
            return await self.daemon.call(lambda client: client.session(caller.session_id).recall_call(tool, arguments))
        except SidecarError as error:
            return wire.RecallCallResult(f"The history cannot be read just now: {error}", is_error=True)

    async def _prepare(self, request: ModelRequest, client: AsyncClient) -> Outgoing:
        withheld = Withheld()
        array = _array_of(request, withheld)
        # Conversations that open alike are told apart by what is stored, so one at a time is routed and stored.
        async with self._routing.setdefault((request.name, request.fingerprints[0]), asyncio.Lock()):
            route = await self._router.route(client, request, array)
            if route is None:
                may_be_step = request.has_reply and request.is_side_request and not request.says_it_is_aside
                return Outgoing(await self._only_scrubbed(request, client), may_be_step=may_be_step)
            conversation = route.conversation
            if forgotten := self._conversations.use(conversation):
                self.daemon.start(lambda client: client.session(forgotten.session_id).close())
            model = await self._windows.model_for(request, conversation.opened_as and conversation.opened_as[0])
            array = replace(array, session_id=conversation.session_id, model=model)
            is_step = request.is_retry or (route.is_step and not conversation.doubts_smaller_model(request, model))
            if is_step:
                answer = self.daemon.start(partial(self._store, conversation, request, withheld, array))
            else:
                answer = self.daemon.start(partial(_prepared, "context/quote", array))
            await asyncio.wait([answer], timeout=_LONGEST_STORING_S)
        try:
            prepared = await answer
        except UnknownSession:  # It was deleted while we were not connected.
            if not conversation.opened_as:
                raise
            self._conversations.forget(conversation.session_id)
            return await self._prepare(request, client)
        revision, may_be_step = prepared.revision if is_step else None, not (is_step or request.says_it_is_aside)
        if (prepared.messages, prepared.system) == (array.messages, request.system):
            return Outgoing(None, conversation, revision, 0, may_be_step)
        body = withheld.restore(request.body(prepared.messages, prepared.system))
        bytes_saved = sum(map(len, array.messages)) - sum(map(len, prepared.messages))
        return Outgoing(body, conversation, revision, prepared.usage.used * bytes_saved // len(body), may_be_step)

    async def _only_scrubbed(self, request: ModelRequest, client: AsyncClient) -> bytes | None:
        """The body of an unmanaged request, if it holds text that was redacted from its sender's session."""
        withheld = Withheld()
        given = array = _array_of(request, withheld)
        for session_id in await self._possible_senders(request, client):
            with suppress(UnknownSession):
                answer = await client.request_raw("context/scrub", replace(array, session_id=session_id))
                if (scrubbed := msgspec.json.decode(answer, type=_Scrubbed)).messages:
                    array = replace(array, messages=scrubbed.messages, system=scrubbed.system)
        return None if array is given else withheld.restore(request.body(array.messages, array.system or NULL))

    async def _possible_senders(self, request: ModelRequest, client: AsyncClient) -> list[str]:
        """An agent that resumes may quote its past before any request has told which session that is."""
        if sender := request.name or self._conversations.latest_of(request.client):
            return [sender.session_id]
        if not (self._config.agent and request.has_reply):
            return []
        rows = [row async for row in client.sessions(workspace=self._config.workspace)]
        own = (row for row in rows if (row.agent, row.dialect) == (self._config.agent, request.dialect))
        return [row.session_id for row in own if not row.parent_id][:_MOST_RESUMABLE]

    async def _store(
        self,
        conversation: Conversation,
        request: ModelRequest,
        withheld: Withheld,
        array: wire.ArrayParams,
        client: AsyncClient,
    ) -> Prepared:
        assert array.model
        await self._open(client, conversation, request, array.model)
        last = conversation.last
        if not (last and last.has_reply and last.fingerprints[:2] == request.fingerprints[:2]):
            self._openings.add(request, conversation.session_id)
        conversation.begin(request, withheld)
        settings = {name: request.fields[name] for name in _SETTINGS if name in request.fields}
        params = wire.PrepareParams(
            array.session_id, array.messages, array.system, array.tools, Raw(msgspec.json.encode(settings))
        )
        prepared = await _prepared("context/prepare", replace(params, deadline_ms=SUMMARY_WAIT_S * 1000), client)
        conversation.prepared = prepared
        conversation.fingerprints, conversation.system_fingerprints = request.fingerprints, request.system_fingerprints
        return prepared

    async def _open(
        self, client: AsyncClient, conversation: Conversation, request: ModelRequest, model: wire.Model
    ) -> None:
        declared = (request.fields.get("tools", NULL), *request.leading)
        has_recall = self._config.recall or any(SEARCH_TOOL.encode() in bytes(each) for each in declared)
        if conversation.opened_as != (model, has_recall):
            await client.open(
                conversation.session_id,
                dialect=request.dialect,
                model=model,
                options={"passthrough": True, "recallTools": has_recall},
                workspace=self._config.workspace,
                parent_id=conversation.parent_id,
                agent=self._config.agent,
            )
            conversation.opened_as = model, has_recall
            self._session_ids.add(conversation.session_id)
            self._totals.sessions = len(self._session_ids)

    async def _complete(self, params: wire.CompleteParams) -> wire.CompleteResult:
        conversation = self._conversations.get(params.session_id)
        if conversation is None or conversation.last is None:
            raise SummaryCallFailed("HTTP 404: this conversation no longer passes through the proxy")
        reply = await ask_for_summary(self._http, conversation, params)
        self._totals.tokens_saved -= dialect_named(params.dialect).input_tokens(reply.usage) or 0
        return wire.CompleteResult(reply.text, reply.stop_reason, reply.usage or None)

    def _listen(self, client: AsyncClient) -> None:
        client.on("warning", self._config.warn)
        client.on("session/compaction", self._on_compaction)
        client.on("session/changed", self._on_change)

    def _on_compaction(self, compaction: wire.Compaction) -> None:
        self._totals.compactions += compaction.status == "completed" and compaction.summary is not None
        if compaction.status == "failed":
            self._config.warn(f"The model wrote no summary: {compaction.reason}.")

    def _on_change(self, change: wire.ChangedNotice) -> None:
        conversation = self._conversations.get(change.session_id)
        if change.kind == "delete":
            self._conversations.forget(change.session_id)
        elif conversation and change.kind in ("redact", "drop", "pin"):
            self.daemon.start(partial(_refresh, conversation))


async def _refresh(conversation: Conversation, client: AsyncClient) -> None:
    """Brings the last prepared request up to date, so that it holds no redacted text if the daemon dies next."""
    stale = conversation.prepared
    fresh = await _prepared("context/preview", wire.SessionParams(conversation.session_id), client)
    if conversation.prepared is stale:
        conversation.prepared = fresh


def _reportable(conversation: Conversation, error: wire.ProviderError) -> wire.ProviderError:
    assert conversation.last
    return replace(error, body=conversation.last.address.without_keys(as_text(error.body)))


def _array_of(request: ModelRequest, withheld: Withheld) -> wire.ArrayParams:
    """The request as the daemon may see it, for no session yet."""
    tools = withheld.hide(request.fields.get("tools", NULL))
    return wire.ArrayParams("", list(map(withheld.hide, request.messages)), request.system, tools)


async def _prepared(method: str, params: wire.Wire, client: AsyncClient) -> Prepared:
    return msgspec.json.decode(await client.request_raw(method, params), type=Prepared)
