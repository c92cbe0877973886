"""The ASGI application: lets a request in, and chooses its way."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import httpx2
import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from sidecar.dialects.fingerprints import Fingerprinter
from sidecar.proxy import encodings, requests
from sidecar.proxy.access import admitted_path, without_secret
from sidecar.proxy.config import ProxyConfig
from sidecar.proxy.errors import ProxyError
from sidecar.proxy.host import Host
from sidecar.proxy.relay import relay_managed, relay_unchanged
from sidecar.proxy.requests import UNREADABLE, ModelRequest
from sidecar.proxy.upstream import Address
from sidecar.proxy.vendors import OWN_APIS, vendor_of

RECALL_PATH = "/.sidecar/recall"
MOST_BODY_BYTES = 100_000_000
"""As sent and once decompressed. It leaves room in one of the daemon's frames."""
_MOST_SPELLINGS = 10_000


class _RecallCall(msgspec.Struct):
    name: str
    arguments: Any = None
    meta: dict[str, Any] | None = None


class App:
    def __init__(self, config: ProxyConfig, secret: str, http: httpx2.AsyncClient, host: Host) -> None:
        self._config, self._secret, self._http, self._host = config, secret, http, host
        self._fingerprinter = Fingerprinter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            path = admitted_path(self._secret, scope["raw_path"].decode("latin-1"), request.headers)
            if path is None:
                raise ProxyError(403, "Use the whole base URL that `sidecar proxy` printed. Web pages are refused.")
            if request.headers.get("upgrade", "").lower() == "websocket":
                raise ProxyError(426, "Websockets are not served. Use plain HTTP.")  # Codex falls back on this status.
            body = await _body_of(request)
            if path == RECALL_PATH:
                await (await self._recall(body))(scope, receive, send)
            else:
                await _until_hang_up(self._relay(request, self._address(request, path), body, send), receive)
        except ProxyError as error:
            await error.response(vendor_of(request))(scope, receive, send)
        except ClientDisconnect:
            pass

    def _address(self, request: Request, path: str) -> Address:
        upstreams = self._config.upstreams
        route, slash, rest = path.removeprefix("/").partition("/")
        if route and (upstream := upstreams.get(route)):
            path = slash + rest
        elif "" in upstreams:
            upstream = upstreams[""] or OWN_APIS[vendor_of(request)]
        else:
            raise ProxyError(404, "This path leads to no upstream.")
        headers = without_secret(self._secret, request.scope["headers"])
        return Address(upstream, path, request.scope["query_string"].decode("latin-1"), headers)

    async def _relay(self, request: Request, address: Address, body: bytes, send: Send) -> None:
        if managed := self._managed(request, address, body):
            await relay_managed(self._http, self._host, managed, body, send)
        else:
            await relay_unchanged(self._http, request.method, address, body, send)

    def _managed(self, request: Request, address: Address, body: bytes) -> ModelRequest | None:
        """None for a request that holds no conversation, or one that we cannot see."""
        endpoint = requests.endpoint_of(address.path)
        encoding = request.headers.get("content-encoding", "identity").strip().lower()
        if request.method != "POST" or endpoint is None:
            return None
        if encoding in encodings.DECOMPRESSORS:
            body = encodings.decompressed(body, encoding, MOST_BODY_BYTES)
            _require_within_limit(len(body))
        elif encoding != "identity":
            self._config.warn("Requests in another encoding than gzip, deflate or zstd pass through unmanaged.")
            return None
        if len(self._fingerprinter) > _MOST_SPELLINGS:
            self._fingerprinter.next_call()
        endpoint, fields = requests.opened(endpoint, body)
        if name := requests.history_elsewhere(fields):
            self._config.warn(
                f"Requests with {name} pass through unmanaged, since the provider holds their history. "
                "Have the agent send its whole input."
            )
            return None
        address = address.with_headers(accept_encoding=encodings.readable(request.headers.get("accept-encoding", "")))
        return requests.parse(endpoint, address, request.headers, fields, self._fingerprinter)

    async def _recall(self, body: bytes) -> Response:
        try:
            call = msgspec.json.decode(body, type=_RecallCall)
        except UNREADABLE as error:
            raise ProxyError(400, f"The body is not a recall call: {error}.") from None
        result = await self._host.recall(call.name, call.arguments, (call.meta or {}).get("threadId"))
        return JSONResponse({"text": result.text, "isError": result.is_error})


async def _body_of(request: Request) -> bytes:
    _require_within_limit(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for data in request.stream():
        body += data
        _require_within_limit(len(body))
    return bytes(body)


def _require_within_limit(size: int) -> None:
    if size > MOST_BODY_BYTES:
        message = f"The request is too large: its body may have {MOST_BODY_BYTES:,} bytes. Compact it in the agent."
        raise ProxyError(413, message)


async def _until_hang_up(work: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Cancels the work when the agent hangs up. Once the body is read, that is the only thing left to receive."""
    working, listening = asyncio.create_task(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
    finally:
        listening.cancel()
        working.cancel()
        await asyncio.wait([working])
    if not working.cancelled():
        working.result()
