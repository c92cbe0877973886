"""One client, from `initialize` to its hang-up: the LSP lifecycle, and the `Client` that handlers see."""

import asyncio
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Literal

import anyio
import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidRequest, JsonRpcMethodNotFound, JsonRpcServerNotInitialized

from sidecar.process.address import ATTACH, FAREWELL, version_advice
from sidecar.rpc import lsp
from sidecar.rpc.faults import Fault
from sidecar.rpc.inbox import Inbox
from sidecar.rpc.link import Link
from sidecar.rpc.messages import AttachParams, Message, Notification, Request, Response
from sidecar.rpc.methods import METHODS
from sidecar.rpc.outbox import Outbox
from sidecar.rpc.params import decode
from sidecar.rpc.progress import Progress
from sidecar.rpc.rpc import Call, Rpc
from sidecar.sessions.clients import ClientFailed, Result
from sidecar.sessions.service import SessionService
from sidecar.version import VERSION
from sidecar_protocol.common import Wire

GRACE_S = 3.0
"""How long a connection that is ending waits for its next reply, and then for the client to read."""

# Open requests of one client: at the first pair reading pauses, and at the second, if it could not, they are refused.
PAUSE_CALLS, PAUSE_BYTES = 64, 64 * 2**20
REFUSE_CALLS, REFUSE_BYTES = 4096, 256 * 2**20
_TOKEN_WAIT_S = 10.0


class Connection:
    """`make_way` is told the version of a forwarder that attaches, and says whether the daemon is about to exit."""

    def __init__(
        self,
        link: Link,
        service: SessionService,
        environment: Mapping[str, str],
        make_way: Callable[[str], bool] | None = None,
    ) -> None:
        self.environment = environment
        self.connected = True
        self.exit_status = 0
        self._service = service
        self._make_way = make_way
        self._outbox = Outbox(link, on_room=self._changed, on_broken=self._break)
        self._inbox = Inbox(link, self._receive, self._ready, self.end)
        self._rpc = Rpc(self._outbox, self._changed)
        self._stage: Literal["new", "open", "shut down"] = "new"
        self._capabilities = lsp.ClientCapabilities()
        self._forwarder_version: str | None = None
        self._parting_words = ""
        self._ending = asyncio.Event()
        self._settled = asyncio.Event()

    async def serve(self) -> None:
        """Returns when the connection has ended and the link may be closed."""
        with closing(self._outbox), closing(self._inbox):
            self._inbox.resume()
            try:
                await self._ending.wait()
                await self._finish_calls()
            finally:
                self.connected = False
                self._service.leave(self)
            if self._forwarder_version is not None:
                self._outbox.put(FAREWELL + b"%d%b" % (self.exit_status, self._parting_words.encode()))
            await self._outbox.flush(GRACE_S)

    def end(self) -> None:
        """Takes no more input. Requests already received still get their replies."""
        self._inbox.close()
        self._ending.set()
        self._rpc.fail_questions()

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

    @property
    def offers_model(self) -> bool:
        return self._capabilities.offers_model and self._stage == "open" and not self._ending.is_set()

    @property
    def client_id(self) -> str | None:
        return self._capabilities.client_id

    def notify(self, method: str, params: Wire) -> None:
        self._rpc.notify(method, params)

    def warn(self, message: str) -> None:
        self._rpc.notify(types.WINDOW_SHOW_MESSAGE, types.ShowMessageParams(types.MessageType.Warning, message))

    async def request(self, method: str, params: Wire, result: type[Result]) -> Result:
        if self._ending.is_set() or self._stage != "open":
            raise ClientFailed("The host has left.")
        question_id, answer = self._rpc.ask(method, params)
        try:
            return decode(await asyncio.wrap_future(answer), result)
        except msgspec.DecodeError as error:
            raise ClientFailed(f"The host's answer to {method} is invalid: {error}.") from error
        except asyncio.CancelledError:
            if answer.cancel():
                self._rpc.notify(types.CANCEL_REQUEST, types.CancelParams(question_id))
            raise

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        progress = Progress(title, self._rpc.notify)
        call = self._rpc.current_call()
        if call and call.progress is None and (token := _work_done_token(call)) is not None:
            call.progress = progress
            progress.begin(token)
        elif self._capabilities.shows_progress and not self._ending.is_set():
            self._create_token(progress)
        try:
            yield progress.report
        finally:
            progress.end()

    def _create_token(self, progress: Progress) -> None:
        token = str(uuid.uuid4())
        _, answer = self._rpc.ask(types.WINDOW_WORK_DONE_PROGRESS_CREATE, types.WorkDoneProgressCreateParams(token))
        timer = asyncio.get_running_loop().call_later(_TOKEN_WAIT_S, answer.cancel)

        def answered(_: Future[msgspec.Raw]) -> None:
            timer.cancel()
            if not answer.cancelled() and not answer.exception():
                progress.begin(token)

        answer.add_done_callback(answered)

    def _ready(self) -> bool:
        # An answer that handlers wait for may lie behind more requests, so reading cannot pause while one is due.
        rpc = self._rpc
        room = len(rpc.calls) < PAUSE_CALLS and rpc.call_bytes < PAUSE_BYTES
        return (room or bool(rpc.questions)) and not self._outbox.full

    def _changed(self) -> None:
        self._inbox.resume()
        self._settled.set()

    def _break(self) -> None:
        self.end()
        self._cancel_calls()

    def _receive(self, message: Message) -> None:
        if isinstance(message, Request):
            try:
                self._dispatch(message)
            except Fault as fault:
                self._rpc.refuse(message.id, fault)
        elif isinstance(message, Response):
            self._rpc.settle(message)
        elif isinstance(message, Notification):
            self._notice(message)
        else:
            for message_id in message.ids or (None,):
                if message_id in self._rpc.questions:
                    self._rpc.settle(Response(message_id, msgspec.Raw(), f"unreadable. {message}"))
                else:
                    self._rpc.refuse(message_id, message)

    def _notice(self, notification: Notification) -> None:
        if notification.method == types.CANCEL_REQUEST:
            with suppress(msgspec.DecodeError):
                self._rpc.cancel(decode(notification.raw_params, lsp.CancelParams).id)
        elif notification.method == types.EXIT:
            self.exit_status = 0 if self._stage == "shut down" else 1  # As LSP prescribes.
            self.end()

    def _dispatch(self, request: Request) -> None:
        self._admit(request)
        if handler := METHODS.get(request.method):
            self._rpc.run(request, partial(handler, self._service, self))
        elif request.method == types.WORKSPACE_TEXT_DOCUMENT_CONTENT:
            self._rpc.run(request, self._document)
        elif request.method == types.INITIALIZE:
            self._initialize(request)
        elif request.method == types.SHUTDOWN:
            self._stage = "shut down"
            self._rpc.run(request, self._shut_down)
        elif request.method == ATTACH and self._make_way and not self.in_use:
            self._rpc.reply(request.id, self._attach(request.params, self._make_way))
        else:
            raise Fault(f"Unknown method {request.method[:100]!r}.", code=JsonRpcMethodNotFound.CODE)

    def _admit(self, request: Request) -> None:
        if self._stage == "new" and request.method not in (types.INITIALIZE, ATTACH):
            raise Fault("Send `initialize` first.", code=JsonRpcServerNotInitialized.CODE)
        if self._stage == "shut down":
            raise Fault("Only `exit` may follow `shutdown`.", code=JsonRpcInvalidRequest.CODE)
        if request.id in self._rpc.calls:
            raise Fault("An earlier request with this id has no reply yet.", code=JsonRpcInvalidRequest.CODE)
        if len(self._rpc.calls) >= REFUSE_CALLS or self._rpc.call_bytes >= REFUSE_BYTES:
            raise Fault("Too many requests are open. Wait for their replies.", reason="limitExceeded")
        if isinstance(request.params, Fault):
            raise request.params

    def _attach(self, params: AttachParams, make_way: Callable[[str], bool]) -> object:
        leaving = make_way(params.version)
        self.environment, self._forwarder_version = params.environment, params.version
        return {"version": VERSION, "leaving": leaving}

    def _initialize(self, request: Request) -> None:
        if self._stage != "new":
            raise Fault("`initialize` may be sent only once.", code=JsonRpcInvalidRequest.CODE)
        self._stage = "open"
        self._capabilities = request.params.capabilities or self._capabilities
        self._rpc.reply(request.id, lsp.initialize_result())
        if self._forwarder_version and self._forwarder_version != VERSION:
            self.warn(version_advice(daemon=VERSION, forwarder=self._forwarder_version))

    async def _document(self, params: lsp.DocumentParams) -> object:
        return {"text": await self._service.document(self, params.uri)}

    async def _shut_down(self, _: None) -> None:
        self._rpc.fail_questions()
        await self._finish_calls(left=1)

    async def _finish_calls(self, left: int = 0) -> None:
        """Waits for as long as replies keep coming, and cancels the rest."""
        if not await self._wait_for_calls(left):
            self._cancel_calls()
            await self._wait_for_calls(left)

    async def _wait_for_calls(self, left: int) -> bool:
        while len(self._rpc.calls) > left:
            self._settled.clear()
            with anyio.move_on_after(GRACE_S) as waiting:
                await self._settled.wait()
            if waiting.cancelled_caught:
                return False
        return True

    def _cancel_calls(self) -> None:
        for request_id, call in list(self._rpc.calls.items()):
            if call.request.method != types.SHUTDOWN:
                self._rpc.cancel(request_id)


def _work_done_token(call: Call) -> int | str | None:
    """Read only when needed, since it costs another pass over the params."""
    with suppress(msgspec.DecodeError):
        return decode(call.request.raw_params, lsp.WorkDoneParams).work_done_token
    return None
