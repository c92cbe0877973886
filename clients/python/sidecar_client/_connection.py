"""JSON-RPC with a child process. Threads read and write its pipes, so no caller blocks on them."""

import itertools
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from sidecar_client._errors import ConnectionLost, ProtocolError, refusal
from sidecar_client._json import decode, encode
from sidecar_protocol.errors import CODES, ErrorData

Result = TypeVar("Result")
Id = int | str

_EXIT_TIMEOUT_S = 10
_NULL = Raw(b"null")


class _Error(Struct):
    code: int
    message: str
    data: Raw = _NULL


class Incoming(Struct):
    id: Id | None = None
    method: str | None = None
    params: Raw = _NULL
    result: Raw = _NULL
    error: _Error | None = None


class Connection:
    """`receive` gets requests and notifications, and `ended` is called once. Both run in the reader: no waiting."""

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        receive: Callable[[Incoming], None],
        ended: Callable[[ConnectionLost, bool], None],
    ) -> None:
        self._process, self._receive, self._ended = process, receive, ended
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._pending: dict[Id, tuple[Future[Any], Any]] = {}
        self._why_ended: str | None = None
        self._closing = False
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._complaints: deque[bytes] = deque(maxlen=10)
        self._listener = spawn(self._keep_complaints, process.stderr)
        spawn(self._write, process.stdin)
        self._reader = spawn(self._read, process.stdout)

    @property
    def is_lost(self) -> bool:
        """Whether it has ended without being closed."""
        return self._why_ended is not None and not self._closing

    def request(self, method: str, params: object, result: type[Result]) -> Future[Result]:
        """Cancelling the future sends `$/cancelRequest`."""
        future: Future[Result] = Future()
        request_id = next(self._ids)
        body = _body(id=request_id, method=method, params=params)
        with self._lock:
            if self._why_ended or self._closing:
                raise ConnectionLost(self._why_ended or "The client is closed.")
            self._pending[request_id] = future, result
            self._outbox.put(body)

        def forget(_: object) -> None:
            if self._pending.pop(request_id, None) and future.cancelled():
                self.notify("$/cancelRequest", {"id": request_id})

        future.add_done_callback(forget)
        return future

    def notify(self, method: str, params: object) -> None:
        self._outbox.put(_body(method=method, params=params))

    def answer(self, request_id: Id, result: object) -> None:
        self._outbox.put(_body(id=request_id, result=result))

    def refuse(self, request_id: Id, message: str, code: int = CODES["internalError"]) -> None:
        self._outbox.put(_body(id=request_id, error={"code": code, "message": message}))

    def close(self) -> None:
        """Closes the input. The daemon answers what it has received, and then the program exits."""
        with self._lock:
            self._closing = True
        self._outbox.put(None)
        self._reader.join(_EXIT_TIMEOUT_S)
        if self._reader.is_alive():
            self._process.kill()
            self._reader.join(_EXIT_TIMEOUT_S)

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # The reader reports a broken pipe.
            while (body := self._outbox.get()) is not None:
                pipe.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
                pipe.flush()

    def _keep_complaints(self, pipe: IO[bytes]) -> None:
        with pipe:
            self._complaints.extend(iter(lambda: pipe.readline(1000), b""))

    def _read(self, pipe: IO[bytes]) -> None:
        fault = ""
        try:
            with pipe:
                while (body := _next_body(pipe)) is not None:
                    self._route(msgspec.json.decode(body, type=Incoming))
        except (OSError, ValueError) as error:
            fault = f"Its output is not the protocol: {error}."
            self._process.kill()
        finally:
            self._end(fault)

    def _route(self, message: Incoming) -> None:
        if message.method:
            self._receive(message)
        elif message.id is not None and (waiting := self._pending.get(message.id)):
            future, result = waiting
            with suppress(InvalidStateError):  # Cancelled this instant.
                try:
                    if error := message.error:
                        data = ErrorData("internalError") if error.data == _NULL else decode(error.data, ErrorData)
                        future.set_exception(refusal(error.message, error.code, data))
                    else:
                        future.set_result(decode(message.result, result))
                except msgspec.DecodeError as invalid:
                    future.set_exception(ProtocolError(f"The reply is not a valid {result.__name__}: {invalid}."))

    def _end(self, fault: str) -> None:
        self._outbox.put(None)
        try:
            self._process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._listener.join(1)
        said = b"".join(self._complaints.copy()).decode(errors="replace").strip()
        why = f"The sidecar program ended with status {self._process.wait()}. {fault or said}".strip()
        with self._lock:
            on_purpose = self._closing
            self._why_ended = why = "The client is closed." if on_purpose else why
        for future, _ in self._pending.copy().values():
            with suppress(InvalidStateError):
                future.set_exception(ConnectionLost(why))
        self._ended(ConnectionLost(why), on_purpose)


def spawn(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="sidecar-client", daemon=True)
    thread.start()
    return thread


def _body(**members: object) -> bytes:
    return encode({"jsonrpc": "2.0", **members})


def _next_body(pipe: IO[bytes]) -> bytes | None:
    """None at the end of the output, even in the middle of a frame."""
    length = None
    while (line := pipe.readline(1000)) != b"\r\n" or length is None:
        name, colon, value = line.partition(b":")
        if len(line) < 1000 and not line.endswith(b"\n"):
            return None
        if not colon:
            raise ValueError(f"{line[:80]!r} is not a header")
        if name.lower() == b"content-length":
            length = int(value)
    body = pipe.read(length)
    return body if len(body) == length else None
