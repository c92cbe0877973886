"""Sends JSON-RPC messages to one client, through pygls. The only use of a private name of pygls is here."""

import uuid
from concurrent.futures import Future
from typing import Any

import msgspec
from pygls.protocol import JsonRPCProtocol, JsonRPCResponseMessage
from pygls.server import JsonRPCServer

from sidecar.errors import Refusal
from sidecar.rpc import lsp
from sidecar.rpc.framing import FrameWriter, frame
from sidecar.rpc.messages import Fault, Id, Response
from sidecar.sessions.clients import ClientFailed
from sidecar_protocol.errors import CODES


class Endpoint(JsonRPCProtocol):
    """Sends replies, notifications (pygls' `notify`) and questions, which are the daemon's own requests."""

    def __init__(self, writer: FrameWriter) -> None:
        super().__init__(JsonRPCServer(JsonRPCProtocol, lsp.converter), lsp.converter())
        self._frames = writer
        self.questions: dict[Id | None, Future[msgspec.Raw]] = {}

    def reply(self, request_id: Id, result: object) -> None:
        self._put(id=request_id, result=result)

    def refuse(self, request_id: Id | None, error: Refusal) -> None:
        code = error.code if isinstance(error, Fault) else CODES[error.data.reason]
        message = str(error).encode(errors="replace").decode()  # It may quote a file name that is not UTF-8.
        self._put(id=request_id, error={"code": code, "message": message, "data": error.data})

    def ask(self, method: str, params: object) -> tuple[str, Future[msgspec.Raw]]:
        """Sends a question, and returns its id and its answer, which may fail with `ClientFailed`."""
        question_id = str(uuid.uuid4())
        answer = self.questions[question_id] = self.send_request(method, params, msg_id=question_id)
        answer.add_done_callback(lambda _: self.questions.pop(question_id))
        return question_id, answer

    def settle(self, response: Response) -> None:
        """Ends the wait for the question that `response` answers, if there is one."""
        if not (answer := self.questions.get(response.id)):
            return
        if response.error is None:
            self.handle_message(JsonRPCResponseMessage(str(response.id), "2.0", response.result))
        else:
            detail = response.error.get("message") if isinstance(response.error, dict) else response.error
            answer.set_exception(ClientFailed(f"The host answered with an error: {str(detail)[:2000]}"))

    def fail_questions(self) -> None:
        for answer in list(self.questions.values()):
            answer.set_exception(ClientFailed("The host has left."))

    def _send_data(self, data: Any) -> None:
        """Encodes what pygls sends. Its own encoder knows no `Struct`, and msgspec writes LSP's types in snake_case."""
        params = data.params if isinstance(data.params, msgspec.Struct) else lsp.converter().unstructure(data.params)
        self._put(method=data.method, params=params, **({"id": data.id} if hasattr(data, "id") else {}))

    def _put(self, **members: object) -> None:
        self._frames.put(frame(msgspec.json.encode({"jsonrpc": "2.0", **members})))
