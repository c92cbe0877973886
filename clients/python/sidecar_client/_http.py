"""One interface to a blocking and an async HTTP client, of httpx2 or of the older httpx."""

import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import cache
from typing import Any, Protocol

from sidecar_client._callers import AsyncCaller, BlockingCaller, Caller, directly
from sidecar_client._flavors import finish


class Body(Protocol):
    async def next(self) -> bytes | None:
        """None at the end."""

    async def close(self) -> None: ...


class Http(ABC):
    """The user's own HTTP client. What the blocking one awaits never suspends."""

    def __init__(self, client: Any, package: Any, caller: Caller) -> None:
        self.client, self.package, self.caller = client, package, caller

    @abstractmethod
    async def send(self, request: Any, **arguments: Any) -> Any: ...

    @abstractmethod
    async def read(self, response: Any) -> bytes: ...

    @abstractmethod
    def chunks(self, response: Any) -> Callable[[], Awaitable[bytes | None]]:
        """A function that gives the next piece of the decoded body, and None at its end."""

    @abstractmethod
    async def close(self, response: Any) -> None: ...

    @abstractmethod
    def stream_of(self, body: Body) -> Any:
        """The body as the stream of a response."""


class BlockingHttp(Http):
    async def send(self, request: Any, **arguments: Any) -> Any:
        return self.client.send(request, **arguments)

    async def read(self, response: Any) -> bytes:
        return bytes(response.read())

    def chunks(self, response: Any) -> Callable[[], Awaitable[bytes | None]]:
        pieces = response.iter_bytes()
        return lambda: directly(next, pieces, None)

    async def close(self, response: Any) -> None:
        response.close()

    def stream_of(self, body: Body) -> Any:
        return combined(_BlockingStream, self.package.SyncByteStream)(body)


class AsyncHttp(Http):
    async def send(self, request: Any, **arguments: Any) -> Any:
        return await self.client.send(request, **arguments)

    async def read(self, response: Any) -> bytes:
        return bytes(await response.aread())

    def chunks(self, response: Any) -> Callable[[], Awaitable[bytes | None]]:
        pieces = response.aiter_bytes()
        return lambda: anext(pieces, None)

    async def close(self, response: Any) -> None:
        await response.aclose()

    def stream_of(self, body: Body) -> Any:
        return combined(_AsyncStream, self.package.AsyncByteStream)(body)


def http_of(client: object) -> Http | None:
    for package in filter(None, map(sys.modules.get, ("httpx2", "httpx"))):
        if isinstance(client, package.Client):
            return BlockingHttp(client, package, BlockingCaller())
        if isinstance(client, package.AsyncClient):
            return AsyncHttp(client, package, AsyncCaller())
    return None


@cache
def combined(ours: type, base: type) -> type:
    """Our class on one of the HTTP package's, since that package and the SDKs check types."""
    return type(base.__name__, (ours, base), {})


class _BlockingStream:
    def __init__(self, body: Body) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        while (data := finish(self._body.next())) is not None:
            yield data

    def close(self) -> None:
        finish(self._body.close())


class _AsyncStream:
    def __init__(self, body: Body) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (data := await self._body.next()) is not None:
            yield data

    async def aclose(self) -> None:
        await self._body.close()
