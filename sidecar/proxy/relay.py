"""Carries one request to the provider, and the reply back byte for byte."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace

import httpx2
from starlette.types import Send

from sidecar.proxy import upstream
from sidecar.proxy.encodings import DECOMPRESSORS, EncodedReply, decompressed
from sidecar.proxy.errors import ProxyError
from sidecar.proxy.host import Host, Outgoing
from sidecar.proxy.requests import ModelRequest
from sidecar.proxy.upstream import Address
from sidecar_client._loop import exchange
from sidecar_client._replies import Reply
from sidecar_protocol import ProviderError

_LONGEST_HOLD_S = 5
"""A refusal comes at once. A model that is still silent after this is thinking, and the agent should know."""
_ERROR_BYTES = 1_000_000
_Begun = tuple[httpx2.Response, Reply, list[bytes], AsyncIterator[bytes]]
"""A response, what has been learned from it, its bytes so far, and the rest."""


async def relay_unchanged(http: httpx2.AsyncClient, method: str, address: Address, body: bytes, send: Send) -> None:
    async with aclosing(await upstream.send(http, method, address, body)) as response:
        await _pass_on(response, [], response.aiter_raw(), send)


async def relay_managed(http: httpx2.AsyncClient, host: Host, request: ModelRequest, body: bytes, send: Send) -> None:
    """Sends what the daemon makes of the request, and again after an error that the daemon can mend."""

    async def call(outgoing: Outgoing, resources: AsyncExitStack) -> tuple[_Begun, ProviderError | None]:
        address = request.address.with_headers(content_encoding=None) if outgoing.body else request.address
        response = await upstream.send(http, "POST", address, outgoing.body or body)
        resources.push_async_callback(response.aclose)
        reply = EncodedReply(response.headers)
        chunks = await resources.enter_async_context(aclosing(_Chunks(response, reply)))
        held = await chunks.until_content(None if response.is_error else _LONGEST_HOLD_S)
        return (response, reply, held, chunks), _error_in(response, reply, held)

    last = await exchange(lambda is_retry: host.prepare(replace(request, is_retry=is_retry)), call, host.says_retry)
    response, reply, held, chunks = last.answer
    async with last.resources:
        host.follow(last.request, reply)
        try:
            await _pass_on(response, held, chunks, send)
        finally:  # Some agents hang up as soon as they have the last event.
            if last.error is None:
                host.report(last.request, reply)


def _error_in(response: httpx2.Response, reply: Reply, held: list[bytes]) -> ProviderError | None:
    if not response.is_error:
        return ProviderError(reply.error) if reply.error else None
    body, encoding = b"".join(held), response.headers.get("content-encoding", "").lower()
    if encoding in DECOMPRESSORS:
        with suppress(ProxyError):
            body = decompressed(body, encoding, _ERROR_BYTES)
    return ProviderError(body[:_ERROR_BYTES].decode(errors="replace"), response.status_code)


async def _pass_on(response: httpx2.Response, held: list[bytes], rest: AsyncIterator[bytes], send: Send) -> None:
    """If the provider breaks off, so does this reply: it is left unfinished, and the server hangs up."""
    headers = upstream.end_to_end(response.headers.raw)
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": b"".join(held), "more_body": True})
    with suppress(httpx2.TransportError):
        async for data in rest:
            await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body"})


class _Chunks(AsyncIterator[bytes]):
    """A response's bytes, each read into `reply` as it arrives. Waiting for one can time out without losing it."""

    def __init__(self, response: httpx2.Response, reply: Reply) -> None:
        self._raw, self._reply = response.aiter_raw(), reply
        self._next: asyncio.Task[bytes | None] | None = None

    async def until_content(self, longest_s: float | None) -> list[bytes]:
        """Without a time limit, that is the whole body."""
        held: list[bytes] = []
        loop = asyncio.get_running_loop()
        deadline = None if longest_s is None else loop.time() + longest_s
        while deadline is None or not (self._reply.has_content or self._reply.error):
            self._next = asyncio.create_task(self._read())
            await asyncio.wait([self._next], timeout=None if deadline is None else deadline - loop.time())
            if not self._next.done() or self._next.exception() or self._next.result() is None:
                break
            held.append(await anext(self))
        return held

    async def __anext__(self) -> bytes:
        pending, self._next = self._next, None
        if (data := await (pending or self._read())) is None:
            raise StopAsyncIteration
        return data

    async def aclose(self) -> None:
        if self._next:
            self._next.cancel()
            await asyncio.wait([self._next])

    async def _read(self) -> bytes | None:
        if (data := await anext(self._raw, None)) is None:
            self._reply.end()
        else:
            self._reply.feed(data)
        return data
