"""Sends requests to a provider."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote

import httpx2

from sidecar.proxy.errors import ProxyError

Headers = list[tuple[bytes, bytes]]

_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")
_KEY_IN_QUERY = re.compile(r"[?&](?:key|api[-_]key|access_token)=([^&]+)")
_SHORTEST_KEY = 8  # A shorter one is a dummy, and may be a word of the text.
_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"}
    | {b"te", b"trailer", b"transfer-encoding", b"upgrade", b"http2-settings"}
)
_NOT_FORWARDED = (b"host", b"content-length", b"expect")
# Only connecting has a limit: the agent decides how long a reply may take, by hanging up.
_TIMEOUT = httpx2.Timeout(None, connect=20)


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *also_dropped: bytes) -> Headers:
    """Without the headers that belong to one connection."""
    return [(name, value) for name, value in headers if name.lower() not in (*_HOP_BY_HOP, *also_dropped)]


@dataclass(frozen=True)
class Address:
    """Where a request goes, and with which credentials. `path` and `query` are as the agent encoded them."""

    upstream: str = field(repr=False)
    path: str
    query: str = field(repr=False)
    headers: Headers = field(repr=False)

    @property
    def url(self) -> str:
        base, _, base_query = self.upstream.partition("?")
        query = "&".join(filter(None, [base_query, self.query]))
        return base.rstrip("/") + self.path + (query and f"?{query}")

    def without_keys(self, text: str) -> str:
        """An error as the daemon may see it. Google's can quote the key, or the URL that holds it."""
        keys = [value.decode("latin-1").rpartition(" ")[2] for name, value in self.headers if name in _KEY_HEADERS]
        keys += [spelling for key in _KEY_IN_QUERY.findall(self.url) for spelling in (key, unquote(key))]
        for key in keys:
            text = text.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else text
        return text

    def with_headers(self, **changes: str | None) -> Self:
        """An underscore stands for a hyphen, and `None` removes a header."""
        named = {name.replace("_", "-").encode(): value for name, value in changes.items()}
        kept = [(name, value) for name, value in self.headers if name not in named]
        return replace(self, headers=kept + [(name, value.encode()) for name, value in named.items() if value])


def new_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20))


async def send(client: httpx2.AsyncClient, method: str, address: Address, body: bytes) -> httpx2.Response:
    """Returns once the reply's headers have come. The caller closes it.

    The request is built without the client, which would add its own headers and cookies.
    """
    headers, extensions = end_to_end(address.headers, *_NOT_FORWARDED), {"timeout": _TIMEOUT.as_dict()}
    try:
        request = httpx2.Request(method, address.url, headers=headers, content=body, extensions=extensions)
        return await client.send(request, stream=True)
    except httpx2.InvalidURL:
        raise ProxyError(400, "The request's path makes no valid URL.") from None
    except httpx2.TransportError as error:
        # A protocol error may quote a header, and so a key.
        cause = str(error) if isinstance(error, httpx2.NetworkError) else ""
        host = httpx2.URL(address.upstream).netloc.decode()
        raise ProxyError(502, f"The upstream {host} cannot be reached: {cause or type(error).__name__}.") from None
