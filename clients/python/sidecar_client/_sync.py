"""The blocking client. Any thread may use it."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from inspect import iscoroutine
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import sidecar_protocol as wire
from sidecar_client._base import ClientMethods, result_type
from sidecar_client._connection import Id, spawn
from sidecar_client._errors import log
from sidecar_client._flavors import Blocking, finish
from sidecar_client._program import Command
from sidecar_client._session import SessionMethods

Result = TypeVar("Result")


class Session(SessionMethods, Blocking):
    """One conversation. `Client.open` and `Client.session` return one."""

    def send(self, create: Callable[..., Result], messages: Iterable[object] | None = None, **arguments: Any) -> Result:
        """Calls the SDK's `create` with a request that fits, reports how it went, and retries after an overflow.

        `messages` is the host's whole array, which is not changed; a host that uses `append` leaves it out.
        `arguments` go to `create`, except `reminder` and `expected_revision`. `model` defaults to the session's.
        """

        async def call(request: dict[str, Any]) -> Result:
            if iscoroutine(reply := create(**request)):
                reply.close()
                raise TypeError("`create` is async. Use AsyncClient.")
            return reply

        return finish(self._send(call, messages, arguments))


class Client(ClientMethods[Session], Blocking):
    """Starts `sidecar connect`, or with `private` a daemon of its own. Use it in `with`, or call `close`.

    `command` replaces the whole command line, and `env` the whole environment. `timeout` limits each request, in
    seconds. `complete(params, cancelled)` offers the host's model for summaries, and runs in a thread of its own.

    With `reconnect`, a call after a lost connection starts a new one, and a call that is safe to repeat is repeated.
    The daemon knows it for the same client by `client_id`, which is random unless it is given.
    """

    _session_type = Session

    def __init__(
        self,
        *,
        private: bool = False,
        command: Command | None = None,
        env: Mapping[str, str] | None = None,
        complete: Callable[[wire.CompleteParams, threading.Event], wire.CompleteResult] | None = None,
        timeout: float | None = None,
        reconnect: bool = False,
        client_id: str | None = None,
    ) -> None:
        super().__init__(timeout, reconnect, client_id)
        self._complete = complete
        self._errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._dispatcher = spawn(self._dispatch)
        try:
            finish(self._connect(command, private, env, complete is not None))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, method: str, params: wire.Wire) -> Future[wire.Wire]:
        """`request` without the wait. Cancelling the future cancels the request."""
        if self._reconnects:
            self._reconnect_if_lost()
        return self._connection.request(method, params, result_type(method, params))

    def drain(self) -> None:
        """Waits until the callbacks have seen every notification so far. In a callback it returns at once."""
        if threading.current_thread() is not self._dispatcher:
            reached = threading.Event()
            self._errands.put(reached.set)
            while self._dispatcher.is_alive() and not reached.wait(0.1):
                pass

    def close(self) -> None:
        """Waits for the program to exit and for the callbacks to finish. A shared daemon goes on."""
        if self._started:
            self._connection.close()
        self._errands.put(None)
        if threading.current_thread() is not self._dispatcher:
            self._dispatcher.join()

    async def _wait(self, future: Future[Result], timeout: float | None) -> Result:
        return future.result(timeout)

    def _deliver(self, event: str, value: object) -> None:
        self._errands.put(partial(self._run_callbacks, event, value))

    def _dispatch(self) -> None:
        for errand in iter(self._errands.get, None):
            errand()

    def _run_callbacks(self, event: str, value: object) -> None:
        for callback in self._listeners(event, value):
            try:
                callback(value)
            except BaseException:  # Even `sys.exit` would end only this thread, and with it all later callbacks.
                log.exception("A callback for %s raised.", event)

    def _start_completion(self, request_id: Id, params: wire.CompleteParams) -> None:
        cancelled = threading.Event()

        def complete() -> None:
            try:
                self._end_completion(request_id, self._complete and self._complete(params, cancelled))
            except BaseException as error:
                self._end_completion(request_id, error)

        self._completions[request_id] = cancelled.set
        spawn(complete)
