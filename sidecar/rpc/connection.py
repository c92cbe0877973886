"""Serves one client from `initialize` to its hang-up: a loop reads, each request is a task, and a task writes."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcMethodNotFound, JsonRpcServerNotInitialized

from sidecar.errors import Refusal
from sidecar.process.address import ATTACH, FAREWELL, version_advice
from sidecar.rpc import lsp
from sidecar.rpc.endpoint import Endpoint
from sidecar.rpc.framing import FrameReader, FrameWriter
from sidecar.rpc.messages import (
    AttachParams,
    Fault,
    Id,
    Message,
    Notification,
    Request,
    Response,
    decode,
    invalid_request,
    parse,
)
from sidecar.rpc.methods import METHODS
from sidecar.sessions.clients import ClientFailed, Result
from sidecar.sessions.service import SessionService
from sidecar.version import VERSION
from sidecar_protocol.common import Wire

# Open requests of one client: at the first pair reading pauses, and at the second, if it could not, they are refused.
PAUSE_CALLS, PAUSE_BYTES = 64, 64 * 2**20
_REFUSE_CALLS, _REFUSE_BYTES = 4096, 256 * 2**20
_THREAD_BYTES = 2**20  # A longer frame is parsed in a thread, as it would hold the event loop for milliseconds.
_GRACE_S = 3.0  # How long a connection that is ending waits for its next reply.
_TOKEN_WAIT_S = 10.0

log = logging.getLogger(__name__)


@dataclass
class _Call:
    """A request that has no reply yet, and the progress that is reported under its token."""

    request: Request
    task: asyncio.Task[None]
    progress: lsp.Progress | None = None


_current_request: ContextVar[Request | None] = ContextVar("request", default=None)


class Connection:
    """One client's LSP lifecycle and open requests. It is the `Client` that `SessionService` sees.

    `make_way` is told of a forwarder that attaches. It refuses that, or says whether the daemon is about to exit.
    """

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        service: SessionService,
        environment: Mapping[str, str],
        make_way: Callable[[AttachParams], bool] | None = None,
    ) -> None:
        self.environment = environment
        self.connected = True
        self.exit_status = 0
        self._reader, self._writer = FrameReader(reader), FrameWriter(writer)
        self._endpoint = Endpoint(self._writer)
        self._service = service
        self._make_way = make_way
        self._stage: Literal["new", "open", "shut down"] = "new"
        self._capabilities = lsp.ClientCapabilities()
        self._forwarder_version: str | None = None
        self._parting_words = ""
        self._calls: dict[Id, _Call] = {}
        self._call_bytes = 0
        self._may_read = asyncio.Event()
        self._ending = asyncio.Event()

    async def serve(self) -> None:
        """Reads and answers until the connection ends, and closes the streams."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._write())
            reading = tasks.create_task(self._read())
            try:
                await self._ending.wait()
                reading.cancel()
                await self._finish_calls()
            finally:
                self.connected = False
                self._service.leave(self)
            if self._forwarder_version is not None:
                self._writer.put(FAREWELL + b"%d%b" % (self.exit_status, self._parting_words.encode()))
            self._writer.finish()

    def end(self) -> None:
        """Takes no more input. Requests already received still get their replies."""
        self._ending.set()
        self._endpoint.fail_questions()

    def dismiss(self, why: str) -> None:
        """Ends the connection from our side, and tells the user."""
        if not self._ending.is_set():
            if self._stage == "open":
                self.warn(why)
            self.exit_status, self._parting_words = 1, why
            self.end()

    @property
    def in_use(self) -> bool:
        return self._stage != "new" or self._forwarder_version is not None

    # From the stream to the service, and back

    async def _read(self) -> None:
        async for body in self._reader.frames():
            if isinstance(body, Fault):
                message: Message = body
            else:
                message = await asyncio.to_thread(parse, body) if len(body) > _THREAD_BYTES else parse(body)
            if self._ending.is_set():
                return
            self._receive(message)
            del body, message  # Or an idle connection would keep its last frame in memory.
            await self._wait_for_room()
        self.end()

    async def _wait_for_room(self) -> None:
        """Pauses reading while the client has too much open or unread, so that the kernel slows it down."""
        await asyncio.sleep(0)  # Buffered frames are read without a wait, which would shut out other clients.
        # An answer that a request waits for may lie behind more requests, so reading goes on while one is due.
        while (len(self._calls) >= PAUSE_CALLS or self._call_bytes >= PAUSE_BYTES) and not self._endpoint.questions:
            self._may_read.clear()
            await self._may_read.wait()
        await self._writer.has_room.wait()

    def _receive(self, message: Message) -> None:
        match message:
            case Request():
                try:
                    self._start(message)
                except Fault as fault:
                    self._endpoint.refuse(message.id, fault)
            case Response():
                self._endpoint.settle(message)
            case Notification(types.CANCEL_REQUEST, raw_params):
                with suppress(msgspec.DecodeError, KeyError):
                    self._calls[decode(raw_params, lsp.CancelParams).id].task.cancel()
            case Notification(types.EXIT):
                self.exit_status = 0 if self._stage == "shut down" else 1  # As LSP prescribes.
                self.end()
            case Fault():
                for message_id in message.ids or (None,):
                    if message_id in self._endpoint.questions:
                        self._endpoint.settle(Response(message_id, msgspec.Raw(), f"unreadable. {message}"))
                    else:
                        self._endpoint.refuse(message_id, message)

    def _start(self, request: Request) -> None:
        """Answers a handshake at once, and makes a task of any other request. Tasks start in the order of creation."""
        self._check_allowed(request)
        if request.method == types.INITIALIZE:
            self._initialize(request)
        elif request.method == ATTACH and self._make_way and not self.in_use:
            leaving = self._make_way(request.params)
            self.environment, self._forwarder_version = request.params.environment, request.params.version
            self._endpoint.reply(request.id, {"version": VERSION, "leaving": leaving})
        elif request.method in (*METHODS, types.WORKSPACE_TEXT_DOCUMENT_CONTENT, types.SHUTDOWN):
            if request.method == types.SHUTDOWN:
                self._stage = "shut down"
            call = self._calls[request.id] = _Call(request, asyncio.create_task(self._answer(request)))
            self._call_bytes += len(request.raw_params)
            call.task.add_done_callback(lambda _: self._close_call(request.id))
        else:
            raise Fault(f"Unknown method {request.method[:100]!r}.", code=JsonRpcMethodNotFound.CODE)

    async def _answer(self, request: Request) -> None:
        _current_request.set(request)
        result: object = None
        try:
            if handler := METHODS.get(request.method):
                result = await handler(self._service, self, request.params)
            elif request.method == types.WORKSPACE_TEXT_DOCUMENT_CONTENT:
                result = {"text": await self._service.document(self, request.params.uri)}
            else:  # `shutdown` is answered after all earlier requests.
                self._endpoint.fail_questions()
                await self._finish_calls()
        finally:
            if progress := self._calls[request.id].progress:  # A request's token is void once it has its reply.
                progress.end()
        self._endpoint.reply(request.id, result)

    def _close_call(self, request_id: Id) -> None:
        """Forgets a call whose task has ended, and sends the error if it failed or was cancelled, even unstarted."""
        call = self._calls.pop(request_id)
        self._call_bytes -= len(call.request.raw_params)
        self._may_read.set()
        if call.task.cancelled():
            self._endpoint.refuse(request_id, Refusal("cancelled", "The request was cancelled."))
        elif isinstance(error := call.task.exception(), Refusal):
            self._endpoint.refuse(request_id, error)
        elif error:
            log.error("%s failed", call.request.method, exc_info=error)
            message = f"{call.request.method} failed with {type(error).__name__}. The daemon's log says where."
            self._endpoint.refuse(request_id, Refusal("internalError", message))

    async def _write(self) -> None:
        try:
            await self._writer.run()
        except OSError:
            self.end()
            self._cancel_calls()

    # The lifecycle

    def _check_allowed(self, request: Request) -> None:
        if self._stage == "new" and request.method not in (types.INITIALIZE, ATTACH):
            raise Fault("Send `initialize` first.", code=JsonRpcServerNotInitialized.CODE)
        if self._stage == "shut down":
            raise invalid_request("Only `exit` may follow `shutdown`.")
        if request.id in self._calls:
            raise invalid_request("An earlier request with this id has no reply yet.")
        if len(self._calls) >= _REFUSE_CALLS or self._call_bytes >= _REFUSE_BYTES:
            raise Fault("Too many requests are open. Wait for their replies.", reason="limitExceeded")
        if isinstance(request.params, Fault):
            raise request.params

    def _initialize(self, request: Request) -> None:
        if self._stage != "new":
            raise invalid_request("`initialize` may be sent only once.")
        self._stage = "open"
        self._capabilities = request.params.capabilities or self._capabilities
        self._endpoint.reply(request.id, lsp.initialize_result())
        if self._forwarder_version and self._forwarder_version != VERSION:
            self.warn(version_advice(daemon=VERSION, forwarder=self._forwarder_version))

    async def _finish_calls(self) -> None:
        """Waits for the other open requests as long as replies keep coming, and cancels the rest."""
        await self._wait_for_replies()
        self._cancel_calls()
        await self._wait_for_replies()

    async def _wait_for_replies(self) -> None:
        while tasks := {call.task for call in self._calls.values()} - {asyncio.current_task()}:
            done, _ = await asyncio.wait(tasks, timeout=_GRACE_S, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                return

    def _cancel_calls(self) -> None:
        for call in self._calls.values():
            if call.request.method != types.SHUTDOWN:
                call.task.cancel()

    # The `Client` protocol

    @property
    def offers_model(self) -> bool:
        return self._capabilities.offers_model and self._stage == "open" and not self._ending.is_set()

    @property
    def client_id(self) -> str | None:
        return self._capabilities.client_id

    def notify(self, method: str, params: Wire) -> None:
        self._endpoint.notify(method, params)

    def warn(self, message: str) -> None:
        self._endpoint.notify(types.WINDOW_SHOW_MESSAGE, types.ShowMessageParams(types.MessageType.Warning, message))

    async def request(self, method: str, params: Wire, result: type[Result]) -> Result:
        if self._ending.is_set() or self._stage != "open":
            raise ClientFailed("The host has left.")
        question_id, answer = self._ask(method, params)
        try:
            return decode(await asyncio.wrap_future(answer), result)
        except msgspec.DecodeError as error:
            raise ClientFailed(f"The host's answer to {method} is invalid: {error}.") from error
        except asyncio.CancelledError:
            if answer.cancel():
                self._endpoint.notify(types.CANCEL_REQUEST, types.CancelParams(question_id))
            raise

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        progress = lsp.Progress(title, self._endpoint.notify)
        if not self._use_request_token(progress) and self._capabilities.shows_progress and not self._ending.is_set():
            self._ask_for_token(progress)
        try:
            yield progress.report
        finally:
            progress.end()

    def _use_request_token(self, progress: lsp.Progress) -> bool:
        """Begins `progress` under the current request's token, if it has a free one."""
        request = _current_request.get()  # A background task inherits this, and may outlive the request.
        call = self._calls.get(request.id) if request else None
        if call and call.request is request and call.progress is None:
            with suppress(msgspec.DecodeError):
                if (token := decode(call.request.raw_params, lsp.WorkDoneParams).work_done_token) is not None:
                    call.progress = progress
                    progress.begin(token)
                    return True
        return False

    def _ask_for_token(self, progress: lsp.Progress) -> None:
        token = str(uuid.uuid4())
        _, answer = self._ask(types.WINDOW_WORK_DONE_PROGRESS_CREATE, types.WorkDoneProgressCreateParams(token))

        def begin_if_granted(_: object) -> None:
            if not answer.cancelled() and not answer.exception():
                progress.begin(token)

        answer.add_done_callback(begin_if_granted)
        asyncio.get_running_loop().call_later(_TOKEN_WAIT_S, answer.cancel)

    def _ask(self, method: str, params: object) -> tuple[str, Future[msgspec.Raw]]:
        self._may_read.set()
        return self._endpoint.ask(method, params)
