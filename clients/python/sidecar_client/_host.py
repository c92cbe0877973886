"""The daemon's host behind `wrap` and the adapters: it has each call prepared, reports it, and writes the summaries."""

import os
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypedDict, TypeVar

import msgspec

import sidecar_protocol as wire
from sidecar_client._callers import Caller
from sidecar_client._calls import Fields, ModelCall
from sidecar_client._conversations import Conversation, Conversations, session_id_of
from sidecar_client._errors import SidecarError, UnknownSession, log
from sidecar_client._json import plain, raw
from sidecar_client._loop import exchange_or_raise
from sidecar_client._models import UNKNOWN_WINDOW, listed_window, model_of
from sidecar_client._program import Command
from sidecar_client._replies import Reply
from sidecar_client._sync import Client
from sidecar_protocol.recall_tools import SEARCH_TOOL

Result = TypeVar("Result")


class Settings(TypedDict, total=False):
    """What `wrap` and the adapters take besides `session`. The last three are as for `Client`."""

    context_window: int | None
    options: Mapping[str, Any] | None
    private: bool
    command: Command | None
    env: Mapping[str, str] | None


class Step(NamedTuple):
    """The fields to send for a call. One that the daemon has not stored has no `conversation`."""

    fields: Fields
    conversation: Conversation | None = None
    revision: int | None = None


class SummaryCallFailed(Exception):
    """The daemon reads the status and the provider's words, to choose what to try next."""


class Host:
    def __init__(
        self,
        session: str | None = None,
        *,
        context_window: int | None = None,
        options: Mapping[str, Any] | None = None,
        private: bool = False,
        command: Command | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if context_window is not None and (type(context_window) is not int or context_window < 1):
            raise ValueError(f"context_window is a number of tokens, not {context_window!r}.")
        self.session, self._window, self._options = session, context_window, dict(options or {})
        _check(self._options)
        self.warn_once: Callable[[str], None] = lru_cache(maxsize=256)(partial(log.warning, "%s"))
        self._new_client = partial(Client, private=private, command=command, env=env, reconnect=True)
        self._connecting = threading.Lock()
        self._connect()

    @property
    def client(self) -> Client:
        """A forked process has none of the connection's threads, so it makes a connection of its own."""
        if self._pid != os.getpid():
            with self._connecting:
                if self._pid != os.getpid():
                    self._connect()
        return self._client

    def close(self) -> None:
        if self._pid == os.getpid():
            self._client.close()

    def prepare(self, call: ModelCall) -> Step:
        """What goes wrong with the daemon must not cost the caller its request, which then goes as it came."""
        try:
            client = self.client  # First, since it may bring other conversations.
            with self.conversations.routed(client, call) as conversation:
                try:
                    prepared = self._store(conversation, call)
                except UnknownSession:  # It has been deleted.
                    conversation.opened_as = None
                    prepared = self._store(conversation, call)
        except SidecarError as error:
            self.warn_once(f"A request goes on without the daemon, and no room is made. {error}")
            return Step(self._scrubbed(call))
        fields = call.fields_with(prepared.messages, prepared.system)
        return Step(fields, conversation, prepared.revision)

    def quote(self, call: ModelCall) -> Step:
        """For a call that only counts or compacts a conversation. Nothing is stored."""
        with suppress(SidecarError):
            if session_id := self.conversations.find(self.client, call).session_id:
                session = self.client.session(session_id)
                quoted = session.quote(call.raws, system=call.system, tools=call.fields.get("tools"))
                return Step(call.fields_with(quoted.messages, quoted.system))
        return Step(call.fields)

    def says_retry(self, step: Step, error: wire.ProviderError) -> bool:
        if step.conversation:
            step.conversation.is_answered = True
            with suppress(SidecarError):
                return step.conversation.session.report(error=error, revision=step.revision).retry
        return False

    def expect_results(self, step: Step, call_ids: set[str]) -> None:
        """Notes a reply's tool calls, by which a recall finds its conversation. The set may still grow."""
        if step.conversation and step.conversation.revision == step.revision:
            step.conversation.call_ids = call_ids

    def report(self, step: Step, usage: dict[str, Any] | None = None, error: wire.ProviderError | None = None) -> None:
        """Of a reply that the caller has. It does not wait, and the daemon gets it before any later call."""
        if step.conversation and step.conversation.revision == step.revision:
            step.conversation.is_answered = True
        if step.conversation and (usage or error):
            params = wire.ReportParams(step.conversation.session_id, None if error else usage, error, step.revision)
            with suppress(SidecarError):
                self.client.submit("context/report", params)

    async def send(
        self, call: ModelCall, function: Callable[[Fields], Awaitable[Result]], caller: Caller
    ) -> tuple[Step, Result]:
        """Makes the call through a function that raises the provider's errors."""
        return await exchange_or_raise(
            lambda _: caller.run(partial(self.prepare, call)),
            lambda step: function(step.fields),
            lambda step, error: caller.run(partial(self.says_retry, step, error)),
        )

    def recall(self, call_id: str, name: str, arguments: object) -> str:
        """Never guesses between conversations, which may belong to different people."""
        callers = [each.session_id for each in self.conversations if call_id in each.call_ids]
        if not callers and self.session:
            callers = [session_id_of(self.session)]
        if len(callers) != 1:
            return "The history cannot be read: this call is not known to belong to one stored conversation."
        try:
            return self.client.session(callers[0]).recall_call(name, arguments).text
        except SidecarError as error:
            return f"The history cannot be read just now: {error}"

    def _connect(self) -> None:
        self.conversations = Conversations()
        self._client = self._new_client(complete=self._complete)
        self._pid = os.getpid()

    def _store(self, conversation: Conversation, call: ModelCall) -> wire.PrepareResult:
        name, tools = str(call.fields.get("model") or "unknown")[:300], call.fields.get("tools")
        earlier = conversation.opened_as[0] if conversation.opened_as else None
        window = earlier.context_window if earlier and earlier.name == name else self._window_of(name, call.url)
        wanted = model_of(name, window, call.output_cap, earlier), SEARCH_TOOL.encode() in bytes(raw(tools))
        if conversation.opened_as != wanted:
            options = {"passthrough": True, "recallTools": wanted[1]} | self._options
            conversation.session = self.client.open(
                conversation.session_id,
                dialect=call.dialect,
                model=wanted[0],
                options=options,
                parent_id=conversation.parent_id,
            )
            conversation.opened_as = wanted
        prepared = conversation.session.prepare(call.raws, system=call.system, tools=tools, settings=call.settings)
        conversation.revision = prepared.revision
        return prepared

    def _window_of(self, model: str, url: str | None) -> int:
        if window := self._window or listed_window(model, url):
            return window
        self.warn_once(
            f"The context window of the model {model!r} is not known, so no room is made until the provider refuses "
            "a request. Give context_window."
        )
        return UNKNOWN_WINDOW

    def _scrubbed(self, call: ModelCall) -> Fields:
        """The call's fields without the texts that were redacted from its session, if the daemon still answers."""
        with suppress(SidecarError):
            if session_id := self.conversations.find(self.client, call).session_id:
                scrubbed = self.client.session(session_id).scrub(call.raws, system=call.system)
                if scrubbed.messages:
                    return call.fields_with(scrubbed.messages, scrubbed.system)
        return call.fields

    def _complete(self, params: wire.CompleteParams, cancelled: threading.Event) -> wire.CompleteResult:
        conversation = self.conversations.get(params.session_id)
        if conversation is None or conversation.last is None:
            raise SummaryCallFailed("HTTP 404: this conversation no longer passes through this client")
        return conversation.last.summarize(conversation.last.summary_fields(params), cancelled)


def _check(options: Mapping[str, Any]) -> None:
    """At once, since the daemon's refusal would only be a warning."""
    try:
        msgspec.convert({name: each for name, each in plain(options).items() if each is not None}, wire.Options)
    except msgspec.ValidationError as error:
        raise ValueError(f"The options are wrong: {error}.") from None


def reply_in(body: bytes) -> Reply:
    reply = Reply()
    reply.feed(body)
    reply.end()
    return reply


def summary_in(body: bytes) -> wire.CompleteResult:
    """Reads the answer to a summary call, streamed or whole."""
    reply = reply_in(body)
    if reply.error:
        raise SummaryCallFailed(bytes(raw(reply.error)).decode())
    return wire.CompleteResult(reply.text, reply.stop_reason, reply.usage or None)
