"""`wrap` for LiteLLM's `completion` and `acompletion`, with any provider behind them."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import iscoroutinefunction
from threading import Event
from typing import Any, Self, TypeVar, Unpack, cast

from litellm.constants import OPENAI_CHAT_COMPLETION_PARAMS, OPENAI_CHAT_COMPLETION_TRANSPORT_PARAMS

import sidecar_protocol as wire
from sidecar_client._callers import AsyncCaller, BlockingCaller, Caller, directly
from sidecar_client._calls import Fields, ModelCall
from sidecar_client._flavors import finish
from sidecar_client._host import Host, Settings, Step, reply_in, summary_in
from sidecar_client._json import encode, plain
from sidecar_client._replies import Reply
from sidecar_client._sdk import provider_error
from sidecar_client._sidecar import Sidecar

__all__ = ["wrap"]

Function = TypeVar("Function", bound=Callable[..., Any])

# Every other argument is LiteLLM's own, such as an address or a key. It never reaches the daemon.
_OF_THE_REQUEST = {"model", "messages", *OPENAI_CHAT_COMPLETION_PARAMS} - {*OPENAI_CHAT_COMPLETION_TRANSPORT_PARAMS}


def wrap(completion: Function, session: str | None = None, **settings: Unpack[Settings]) -> Function:
    """Returns `litellm.completion` or `litellm.acompletion` with requests that fit the window.

    It takes one more argument, `sidecar_session`, which names the session of one call.
    """
    options = {"cacheMarkers": "always", **(settings.get("options") or {})}
    host = Host(session, **cast(Settings, settings | {"options": options}))

    is_async = iscoroutinefunction(completion)
    caller, function = (AsyncCaller(), completion) if is_async else (BlockingCaller(), partial(directly, completion))

    async def send(model: str, messages: Any = (), **rest: Any) -> Any:
        arguments = {"model": model, "messages": plain(messages), **rest}
        name = arguments.pop("sidecar_session", None) or session
        fields = {key: each for key, each in arguments.items() if key in _OF_THE_REQUEST and each is not None}
        own = {key: each for key, each in arguments.items() if key not in fields}
        call = ModelCall("openai-chat", fields, partial(_summarize, caller, partial(function, **own)), name)
        step, answer = await host.send(call, lambda sent: function(**own, **sent), caller)
        reply = Reply() if fields.get("stream") else reply_in(encode(answer))
        host.expect_results(step, reply.call_ids)
        if fields.get("stream"):
            return _Stream(answer, reply, host, step)
        host.report(step, reply.usage)
        return answer

    def blocking(*positional: Any, **named: Any) -> Any:
        return finish(send(*positional, **named))

    wrapped: Any = wraps(completion)(send if is_async else blocking)
    wrapped.sidecar = Sidecar(host)
    return cast(Function, wrapped)


def _summarize(caller: Caller, function: Callable[..., Any], fields: Fields, cancelled: Event) -> wire.CompleteResult:
    whole = {key: each for key, each in fields.items() if key not in ("stream", "stream_options")}
    return summary_in(encode(caller.from_thread(partial(function, **whole), cancelled)))


class _Stream:
    """LiteLLM's stream, read as it passes."""

    def __init__(self, stream: Any, reply: Reply, host: Host, step: Step) -> None:
        self._stream, self._reply, self._report = stream, reply, partial(host.report, step)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return self._read(next(self._stream))
        except Exception as end:
            self._end(end)
            raise

    async def __anext__(self) -> Any:
        try:
            return self._read(await anext(self._stream))
        except Exception as end:
            self._end(end)
            raise

    def _read(self, chunk: Any) -> Any:
        self._reply.feed(b"data: %b\n" % encode(chunk))
        return chunk

    def _end(self, end: Exception) -> None:
        self._report(
            self._reply.usage, None if isinstance(end, StopIteration | StopAsyncIteration) else provider_error(end)
        )
