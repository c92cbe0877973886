"""What the blocking and the async client share: the handshake, requests, and who is told what."""

import os
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar, overload

import msgspec
from msgspec import Struct
from msgspec.structs import replace

import sidecar_protocol as wire
from sidecar_client import _program
from sidecar_client._connection import Connection, Id, Incoming
from sidecar_client._errors import ConnectionLost, TimedOut, log
from sidecar_client._flavors import iteration, operation
from sidecar_client._json import decode
from sidecar_client._paging import Pages
from sidecar_client._session import SessionMethods
from sidecar_protocol.reading import ItemKind

Result = TypeVar("Result")
AnySession = TypeVar("AnySession", bound=SessionMethods)
Unsubscribe = Callable[[], None]

# `sidecar connect` itself gives a daemon 60 s to start.
_START_TIMEOUT_S = 90
_METHOD_NOT_FOUND = -32601
# These may have landed when a connection was lost, and would not do the same a second time.
_NOT_REPEATED = frozenset(
    {"session/rewind", "session/fork", "session/redact", "session/unpin", "session/delete"}
    | {"context/compact", "context/report"}
)


class Progress(NamedTuple):
    """One step of long work. The steps of one piece of work share a `token`, and `begin` has the `title`."""

    token: int | str
    kind: Literal["begin", "report", "end"]
    title: str | None = None
    message: str | None = None


class _ProgressValue(Struct):
    kind: Literal["begin", "report", "end"]
    title: str | None = None
    message: str | None = None


class _ProgressParams(Struct):
    token: int | str
    value: _ProgressValue


class _MessageParams(Struct):
    message: str


class _CancelParams(Struct):
    id: Id


class ClientMethods(ABC, Generic[AnySession]):
    _session_type: type[AnySession]

    def __init__(self, timeout: float | None, reconnect: bool, client_id: str | None) -> None:
        self._timeout, self._reconnects = timeout, reconnect
        self._client_id = client_id or (uuid.uuid4().hex if reconnect else None)
        self._reconnecting = threading.Lock()
        self._subscriptions: dict[str, tuple[str, wire.Wire]] = {}
        self._started: Connection | None = None
        self._callbacks: dict[object, tuple[str, Callable[[Any], object]]] = {}
        self._completions: dict[Id, Callable[[], None]] = {}

    @operation
    async def request(self, method: str, params: wire.Wire, *, timeout: float | None = None) -> wire.Wire:
        """Any request in `sidecar_protocol.REQUESTS`, with the types that it has there."""
        return await self._ask(method, params, timeout)

    @operation
    async def request_raw(self, method: str, params: wire.Wire, *, timeout: float | None = None) -> msgspec.Raw:
        """`request` with its result left as JSON, for a host that only passes messages on."""
        result_type(method, params)
        return await self._answer(method, params, msgspec.Raw, timeout)

    @operation
    async def open(
        self,
        session_id: str | None = None,
        *,
        dialect: wire.DialectName | None = None,
        model: wire.Model | None = None,
        options: Mapping[str, Any] | None = None,
        title: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        parent_id: str | None = None,
        agent: str | None = None,
    ) -> AnySession:
        """Creates or joins a session, and subscribes to it. `options` has the wire's camelCase names."""
        folder, chosen = _folder(workspace), dict(options or {}) or None
        params = wire.OpenParams(session_id, dialect, model, chosen, title, folder, parent_id, agent)
        opened = await self._ask("session/open", params, None)
        assert isinstance(opened, wire.OpenResult)
        return self._session_type(self._ask, opened.session_id, opened)

    def session(self, session_id: str) -> AnySession:
        """A handle on a stored session. It sends nothing, so it does not subscribe."""
        return self._session_type(self._ask, session_id)

    @operation
    async def search(
        self,
        query: str,
        *,
        session_ids: Iterable[str] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        kinds: Iterable[ItemKind] | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
        exact: bool = False,
        subfolders: bool = False,
    ) -> wire.SessionSearchResult:
        """The best matches in those sessions, or in all. Times are seconds since the epoch."""
        names, only = None if session_ids is None else tuple(session_ids), None if kinds is None else tuple(kinds)
        params = wire.SessionSearchParams(
            query, names, _folder(workspace), only, since, until, limit, exact, subfolders=subfolders
        )
        result = await self._ask("session/search", params, None)
        assert isinstance(result, wire.SessionSearchResult)
        return result

    @iteration
    async def sessions(
        self, *, workspace: str | os.PathLike[str] | None = None, parent_id: str | None = None
    ) -> AsyncIterator[wire.SessionRow]:
        """The stored sessions, newest first. Pages are fetched as they are needed. An unreadable one is a warning."""
        params = wire.ListParams(_folder(workspace), parent_id)
        async for page in Pages(self._ask, "session/list", params, wire.ListResult):
            for each in page.unreadable:
                self._deliver("warning", f"Session {each.session_id} cannot be read: {each.problem}")
            for row in page.sessions:
                yield row

    @overload
    def on(self, event: Literal["session/usage"], callback: Callable[[wire.UsageNotice], object]) -> Unsubscribe: ...
    @overload
    def on(
        self, event: Literal["session/compaction"], callback: Callable[[wire.Compaction], object]
    ) -> Unsubscribe: ...
    @overload
    def on(
        self, event: Literal["session/changed"], callback: Callable[[wire.ChangedNotice], object]
    ) -> Unsubscribe: ...
    @overload
    def on(self, event: Literal["session/listed"], callback: Callable[[wire.ListedNotice], object]) -> Unsubscribe: ...
    @overload
    def on(self, event: Literal["progress"], callback: Callable[[Progress], object]) -> Unsubscribe: ...
    @overload
    def on(self, event: Literal["warning"], callback: Callable[[str], object]) -> Unsubscribe: ...
    @overload
    def on(self, event: Literal["lost"], callback: Callable[[ConnectionLost], object]) -> Unsubscribe: ...
    def on(self, event: str, callback: Callable[[Any], object]) -> Unsubscribe:
        """Callbacks run one at a time, in order. One may call the client; if it raises, that is logged."""
        if event not in (known := [*wire.NOTIFICATIONS, "progress", "warning", "lost"]):
            raise ValueError(f"There is no event {event!r}. The events are {', '.join(known)}.")
        key = object()
        self._callbacks[key] = event, callback

        def unsubscribe() -> None:
            self._callbacks.pop(key, None)

        return unsubscribe

    @property
    def _connection(self) -> Connection:
        if self._started is None:
            raise ConnectionLost("The client has not started. Use it in `async with`.")
        return self._started

    @abstractmethod
    async def _wait(self, future: Future[Result], timeout: float | None) -> Result:
        """Raises `TimeoutError` when the time is up."""

    @abstractmethod
    def _deliver(self, event: str, value: object) -> None:
        """Has the callbacks run, away from the reader."""

    @abstractmethod
    def _start_completion(self, request_id: Id, params: wire.CompleteParams) -> None:
        """Has `complete` run away from the reader, and puts a way to cancel it in `_completions`."""

    async def _connect(
        self, command: _program.Command | None, private: bool, env: Mapping[str, str] | None, offers_model: bool
    ) -> None:
        self._start_program = partial(_program.start, command, private, env)
        self._offer = {"complete": offers_model} | ({"clientId": self._client_id} if self._client_id else {})
        self._started = Connection(self._start_program(), self._receive, self._ended)
        await self._result("initialize", self._greeting(), dict, _START_TIMEOUT_S)
        self._connection.notify("initialized", {})

    def _greeting(self) -> object:
        capabilities = {"window": {"workDoneProgress": True}, "experimental": {"sidecar": self._offer}}
        return {"processId": os.getpid(), "rootUri": None, "capabilities": capabilities}

    def _reconnect_if_lost(self) -> None:
        """Waits for no reply, since the daemon starts requests in the order that they were sent."""
        with self._reconnecting:
            if self._connection.is_lost:
                connection = Connection(self._start_program(), self._receive, self._ended)
                connection.request("initialize", self._greeting(), dict)
                connection.notify("initialized", {})
                for method, params in self._subscriptions.copy().values():
                    connection.request(method, params, dict)
                self._started = connection

    async def _ask(self, method: str, params: wire.Wire, timeout: float | None) -> wire.Wire:
        return await self._answer(method, params, result_type(method, params), timeout)

    async def _answer(self, method: str, params: wire.Wire, result: type[Result], timeout: float | None) -> Result:
        timeout = self._timeout if timeout is None else timeout
        if not self._reconnects:
            return await self._result(method, params, result, timeout)
        if isinstance(params, wire.AppendParams) and params.idempotency_key is None:
            params = replace(params, idempotency_key=uuid.uuid4().hex)
        try:
            self._reconnect_if_lost()
            answer = await self._result(method, params, result, timeout)
        except ConnectionLost:
            if method in _NOT_REPEATED or (isinstance(params, wire.OpenParams) and params.session_id is None):
                raise
            self._reconnect_if_lost()
            answer = await self._result(method, params, result, timeout)
        self._note_subscription(method, params, answer)
        return answer

    def _note_subscription(self, method: str, params: wire.Wire, answer: object) -> None:
        if isinstance(answer, wire.OpenResult):
            self._subscriptions[answer.session_id] = method, wire.OpenParams(answer.session_id)
        elif method == "session/watchList":
            self._subscriptions[""] = method, params
        elif isinstance(params, wire.SessionParams) and method == "session/watch":
            self._subscriptions.setdefault(params.session_id, (method, params))
        elif isinstance(params, wire.SessionParams) and method in ("session/close", "session/delete"):
            self._subscriptions.pop(params.session_id, None)

    async def _result(self, method: str, params: object, result: type[Result], timeout: float | None) -> Result:
        future = self._connection.request(method, params, result)
        try:
            return await self._wait(future, timeout)
        except TimeoutError:
            raise TimedOut(f"{method} had no reply within {timeout:g} s.") from None
        finally:
            future.cancel()

    def _listeners(self, event: str, value: object) -> list[Callable[[Any], object]]:
        found = [callback for name, callback in self._callbacks.copy().values() if name == event]
        if event == "warning" and not found:
            log.warning("%s", value)
        return found

    def _receive(self, message: Incoming) -> None:
        if message.id is None:
            with suppress(msgspec.DecodeError):  # Nobody waits for a notification, so a bad one is passed over.
                self._notice(message.method, message.params)
        elif message.method == "model/complete":
            try:
                self._start_completion(message.id, decode(message.params, wire.CompleteParams))
            except msgspec.DecodeError as error:
                self._connection.refuse(message.id, str(error), wire.CODES["invalidParams"])
        elif message.method == "window/workDoneProgress/create":
            self._connection.answer(message.id, None)
        else:
            self._connection.refuse(message.id, f"Unknown method {message.method!r}.", _METHOD_NOT_FOUND)

    def _notice(self, method: str | None, params: msgspec.Raw) -> None:
        if method in wire.NOTIFICATIONS:
            self._deliver(method, decode(params, wire.NOTIFICATIONS[method]))
        elif method == "$/progress":
            step = decode(params, _ProgressParams)
            self._deliver("progress", Progress(step.token, step.value.kind, step.value.title, step.value.message))
        elif method == "window/showMessage":
            self._deliver("warning", decode(params, _MessageParams).message)
        elif method == "$/cancelRequest":
            self._cancel_completion(decode(params, _CancelParams).id)

    def _cancel_completion(self, request_id: Id) -> None:
        if cancel := self._completions.pop(request_id, None):
            self._connection.refuse(request_id, "Cancelled.", wire.CODES["cancelled"])
            cancel()

    def _end_completion(self, request_id: Id, outcome: object) -> None:
        if self._completions.pop(request_id, None) is None:
            return
        if isinstance(outcome, wire.CompleteResult):
            self._connection.answer(request_id, outcome)
        elif isinstance(outcome, BaseException):
            self._connection.refuse(request_id, f"{type(outcome).__name__}: {outcome}")
        else:
            self._connection.refuse(
                request_id, f"`complete` returned a {type(outcome).__name__}, not a CompleteResult."
            )

    def _ended(self, why: ConnectionLost, on_purpose: bool) -> None:
        for request_id in list(self._completions):
            self._cancel_completion(request_id)
        if not on_purpose:
            self._deliver("lost", why)


def _folder(workspace: str | os.PathLike[str] | None) -> str | None:
    """The daemon has another working folder. A string may be a URI, so it stays as it is."""
    return str(Path(workspace).absolute()) if isinstance(workspace, os.PathLike) else workspace


def result_type(method: str, params: wire.Wire) -> type[wire.Wire]:
    signature = wire.REQUESTS.get(method)
    if signature is None:
        raise ValueError(f"There is no method {method!r}.")
    if not isinstance(params, signature.params):
        raise TypeError(f"{method} takes {signature.params.__name__}, not {type(params).__name__}.")
    return signature.result
