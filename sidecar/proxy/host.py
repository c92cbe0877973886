"""The proxy as a host of the daemon: it has each request prepared, reports how it went, and writes the summaries."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import httpx2
import msgspec
from anyio.abc import TaskGroup
from msgspec import Raw
from msgspec.structs import replace

import sidecar_protocol as wire
from sidecar.config.configuration import Configuration
from sidecar.config.places import home
from sidecar.dialects.registry import dialect_named
from sidecar.history.pointers import SEARCH_TOOL
from sidecar.history.state import NULL
from sidecar.proxy.config import ProxyConfig
from sidecar.proxy.conversations import Conversation, Conversations, Prepared
from sidecar.proxy.credentials import Withheld, daemon_environment
from sidecar.proxy.daemon_link import SUMMARY_WAIT_S, DaemonLink
from sidecar.proxy.model_windows import ModelWindows
from sidecar.proxy.openings import Openings
from sidecar.proxy.replies import Reply
from sidecar.proxy.requests import ModelRequest
from sidecar.proxy.routing import Router
from sidecar.proxy.summaries import SummaryCallFailed, ask_for_summary
from sidecar_client import AsyncClient, SidecarError, UnknownSession

# The daemon stores settings, so it gets only those that bear on the size of a request or of a summary call.
_SETTINGS = ("thinking", "reasoning", "reasoning_effort", "cache_control")


@dataclass
class Totals:
    """`tokens_saved` is an estimate of the input that was not sent, less the input of the summary calls."""

    sessions: int = 0
    compactions: int = 0
    tokens_saved: int = 0


class Outgoing(NamedTuple):
    """`body` is None where the request goes as it came. A side request has no `revision` to report on."""

    body: bytes | None = None
    conversation: Conversation | None = None
    revision: int | None = None
    tokens_saved: int = 0


class Host:
    def __init__(self, config: ProxyConfig, tasks: TaskGroup, http: httpx2.AsyncClient, totals: Totals) -> None:
        configuration = Configuration(os.environ)
        self._config, self._http, self._totals = config, http, totals
        self._conversations, self._openings = Conversations(), Openings(home())
        self._router = Router(config, self._conversations, self._openings)
        self._windows = ModelWindows(config, configuration, http)
        self._session_ids: set[str] = set()
        environment = daemon_environment(os.environ, configuration.key_variables)
        self.daemon = DaemonLink(tasks, environment, self._complete, self._listen)

    async def prepare(self, request: ModelRequest) -> Outgoing:
        """Never fails: whatever goes wrong here must not cost the agent its request."""
        try:
            return await self.daemon.call(partial(self._prepare, request))
        except Exception as error:
            cause = str(error) if isinstance(error, SidecarError) else f"It failed with {type(error).__name__}."
            self._config.warn(f"Requests go on without the daemon, and no room is made, until it serves again. {cause}")
        nearest = self._conversations.nearest(request)
        return Outgoing(nearest.without_daemon(request) if nearest else None)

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
            usage, error = (None, wire.ProviderError(reply.error)) if reply.error else (reply.usage, None)
            params = wire.ReportParams(outgoing.conversation.session_id, usage, error, outgoing.revision)
            self.daemon.start(lambda client: client.request("context/report", params))

    async def says_retry(self, outgoing: Outgoing, error: wire.ProviderError) -> bool:
        if not outgoing.conversation or outgoing.revision is None:
            return False
        session_id, revision = outgoing.conversation.session_id, outgoing.revision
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
        messages, tools = list(map(withheld.hide, request.messages)), withheld.hide(request.fields.get("tools", NULL))
        array = wire.ArrayParams("", messages, request.system, tools)
        route = await self._router.route(client, request, array)
        if route is None:
            return Outgoing()
        conversation, array = route.conversation, replace(array, session_id=route.conversation.session_id)
        if forgotten := self._conversations.use(conversation):
            self.daemon.start(lambda client: client.session(forgotten.session_id).close())
        try:
            if route.is_step:
                prepared = await self._store(client, conversation, request, withheld, array)
            else:
                prepared = await _prepared(client, "context/quote", array)
        except UnknownSession:  # It was deleted while we were not connected.
            if not conversation.opened_as:
                raise
            self._conversations.forget(conversation.session_id)
            return await self._prepare(request, client)
        revision = prepared.revision if route.is_step else None
        if (prepared.messages, prepared.system) == (messages, request.system):
            return Outgoing(None, conversation, revision)
        body = withheld.restore(request.body(prepared.messages, prepared.system))
        bytes_saved = sum(map(len, messages)) - sum(map(len, prepared.messages))
        return Outgoing(body, conversation, revision, prepared.usage.used * bytes_saved // len(body))

    async def _store(
        self,
        client: AsyncClient,
        conversation: Conversation,
        request: ModelRequest,
        withheld: Withheld,
        array: wire.ArrayParams,
    ) -> Prepared:
        await self._open(client, conversation, request)
        if not (
            conversation.last and conversation.last.has_reply and conversation.last.prints[:2] == request.prints[:2]
        ):
            self._openings.add(request, conversation.session_id)
            conversation.prompt = request.first_prompt[:200]
        conversation.begin(request, withheld)
        settings = Raw(
            msgspec.json.encode({name: request.fields[name] for name in _SETTINGS if name in request.fields})
        )
        params = wire.PrepareParams(
            array.session_id, array.messages, array.system, array.tools, settings, deadline_ms=SUMMARY_WAIT_S * 1000
        )
        prepared = await _prepared(client, "context/prepare", params)
        conversation.prints, conversation.prepared = request.prints, prepared
        return prepared

    async def _open(self, client: AsyncClient, conversation: Conversation, request: ModelRequest) -> None:
        model = await self._windows.model_for(request, conversation.opened_as and conversation.opened_as[0])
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
        return wire.CompleteResult(reply.text, reply.stop_reason)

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
    fresh = await _prepared(client, "context/preview", wire.SessionParams(conversation.session_id))
    if conversation.prepared is stale:
        conversation.prepared = fresh


async def _prepared(client: AsyncClient, method: str, params: wire.Wire) -> Prepared:
    return msgspec.json.decode(await client.request_raw(method, params), type=Prepared)
