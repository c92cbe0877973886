"""Where msgspec meets pygls, which keeps the requests in flight in both directions. It uses private names of pygls."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw
from pygls.protocol import JsonRPCProtocol
from pygls.server import JsonRPCServer

from sidecar.errors import Refusal
from sidecar.rpc import lsp
from sidecar.rpc.faults import Fault, Id
from sidecar.rpc.messages import Request, Response
from sidecar.rpc.outbox import Outbox
from sidecar.rpc.progress import Progress
from sidecar.sessions.clients import ClientFailed
from sidecar_protocol.errors import CODES, ErrorData

log = logging.getLogger(__name__)


@dataclass
class Call:
    """A request from the client that has no reply yet."""

    request: Request
    progress: Progress | None = None


_current: ContextVar[Call | None] = ContextVar("call", default=None)


class Rpc(JsonRPCProtocol):
    """Sends one reply for each request that it runs, whatever the handler does."""

    def __init__(self, outbox: Outbox, on_change: Callable[[], None]) -> None:
        super().__init__(JsonRPCServer(JsonRPCProtocol, lsp.converter), lsp.converter())
        self._outbox = outbox
        self._on_change = on_change
        self.calls: dict[Id, Call] = {}
        self.call_bytes = 0
        self.questions: dict[Id, Future[Raw]] = {}

    def run(self, request: Request, handler: Callable[[Any], Awaitable[object]]) -> None:
        """Each handler is a task, and tasks start in the order of their creation."""
        call = self.calls[request.id] = Call(request)
        self.call_bytes += request.size
        key: Any = request.id
        self._execute_handler(key, partial(self._answer, handler), partial(self._finish, call), (call,))

    def current_call(self) -> Call | None:
        """A background task inherits the context of the request that started it, and may outlive that request."""
        call = _current.get()
        return call if call and self.calls.get(call.request.id) is call else None

    def cancel(self, request_id: Any) -> None:
        if request_id in self.calls:
            self._handle_cancel_notification(request_id)

    def reply(self, request_id: Id, result: object) -> None:
        self._send({"jsonrpc": "2.0", "id": request_id, "result": result}, now=True)

    def refuse(self, request_id: Id | None, error: Fault | Refusal) -> None:
        code = error.code if isinstance(error, Fault) else CODES[error.data.reason]
        message = str(error).encode(errors="replace").decode()  # It may quote a file name that is not UTF-8.
        body: dict[str, int | str | ErrorData] = {"code": code, "message": message, "data": error.data}
        self._send({"jsonrpc": "2.0", "id": request_id, "error": body}, now=True)

    def ask(self, method: str, params: object) -> tuple[str, Future[Raw]]:
        question_id = str(uuid.uuid4())
        answer = self.questions[question_id] = self.send_request(method, params, msg_id=question_id)
        answer.add_done_callback(lambda _: self.questions.pop(question_id))
        self._on_change()
        return question_id, answer

    def settle(self, response: Response) -> None:
        key: Any = response.id
        if key not in self.questions:
            return
        if response.error is None:
            self._handle_response(key, response.result)
        else:
            detail = response.error.get("message") if isinstance(response.error, dict) else response.error
            self.questions[key].set_exception(ClientFailed(f"The host answered with an error: {str(detail)[:2000]}"))

    def fail_questions(self) -> None:
        for answer in list(self.questions.values()):
            answer.set_exception(ClientFailed("The host has left."))

    async def _answer(self, handler: Callable[[Any], Awaitable[object]], call: Call) -> None:
        _current.set(call)
        try:
            result = await handler(call.request.params)
        finally:
            if call.progress:  # A request's token is void once it has its reply.
                call.progress.end()
        # Not in `_finish`, a turn of the loop later: this write also carries the handler's notifications.
        self.reply(call.request.id, result)

    def _finish(self, call: Call, task: Future[Any] | asyncio.Future[Any]) -> None:
        request = call.request
        key: Any = request.id
        self._request_futures.pop(key, None)
        del self.calls[key]
        self.call_bytes -= request.size
        if task.cancelled():
            self.refuse(key, Refusal("cancelled", "The request was cancelled."))
        elif isinstance(error := task.exception(), Refusal):
            self.refuse(key, error)
        elif error:
            log.error("%s failed", request.method, exc_info=error)
            message = f"{request.method} failed with {type(error).__name__}. The daemon's log says where."
            self.refuse(key, Refusal("internalError", message))
        self._on_change()

    def _send_data(self, data: Any) -> None:
        """Notifications and requests, as pygls builds them. msgspec would write LSP's own types in snake_case."""
        params = data.params if isinstance(data.params, msgspec.Struct) else self._converter.unstructure(data.params)
        message = {"jsonrpc": "2.0", "method": data.method, "params": params}
        if hasattr(data, "id"):
            message["id"] = data.id
        self._send(message)

    def _send(self, message: object, now: bool = False) -> None:
        body = msgspec.json.encode(message)
        self._outbox.put(b"Content-Length: %d\r\n\r\n" % len(body), body, now=now)
