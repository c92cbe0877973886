"""The loop around a model call, which `send`, `wrap`, the adapters and the proxy share."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Generic, NamedTuple, TypeVar

from sidecar_client._sdk import provider_error
from sidecar_protocol import ProviderError

Request = TypeVar("Request")
Answer = TypeVar("Answer")

_MOST_ATTEMPTS = 14  # More than the daemon has remedies, so that it can undo the last.


class Attempt(NamedTuple, Generic[Request, Answer]):
    """The last attempt. Closing `resources` releases what its call has opened."""

    request: Request
    answer: Answer
    error: ProviderError | None
    resources: AsyncExitStack


async def exchange(
    prepare: Callable[[bool], Awaitable[Request]],
    call: Callable[[Request, AsyncExitStack], Awaitable[tuple[Answer, ProviderError | None]]],
    says_retry: Callable[[Request, ProviderError], Awaitable[bool]],
) -> Attempt[Request, Answer]:
    """Prepares and calls, again and again while the provider refuses and the daemon has a remedy.

    `prepare` is told whether this is a retry. What `call` puts on the stack is closed if its answer is discarded.
    """
    number = 0
    while True:
        number += 1
        request = await prepare(number > 1)
        async with AsyncExitStack() as resources:
            answer, error = await call(request, resources)
            if not (error and await says_retry(request, error) and number < _MOST_ATTEMPTS):
                return Attempt(request, answer, error, resources.pop_all())


async def exchange_or_raise(
    prepare: Callable[[bool], Awaitable[Request]],
    call: Callable[[Request], Awaitable[Answer]],
    says_retry: Callable[[Request, ProviderError], Awaitable[bool]],
) -> tuple[Request, Answer]:
    """`exchange`, for a call that raises the provider's errors."""

    async def caught(request: Request, _: object) -> tuple[Answer | Exception, ProviderError | None]:
        try:
            return await call(request), None
        except Exception as error:
            return error, provider_error(error)

    last = await exchange(prepare, caught, says_retry)
    if isinstance(last.answer, Exception):
        raise last.answer
    return last.request, last.answer
