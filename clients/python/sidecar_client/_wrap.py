"""`wrap`: a copy of an SDK's client whose HTTP requests pass through the daemon."""

from typing import Any, TypeVar, Unpack, cast

from sidecar_client._flavors import finish
from sidecar_client._host import Host, Settings
from sidecar_client._http import AsyncHttp, Http, combined, http_of
from sidecar_client._relay import relay
from sidecar_client._sidecar import Sidecar

Sdk = TypeVar("Sdk")


def wrap(sdk: Sdk, session: str | None = None, **settings: Unpack[Settings]) -> Sdk:
    """Returns a copy of an `openai` or `anthropic` client, blocking or async, whose requests fit the window.

    `session` names the one session for all its calls. Without it, each conversation gets a new session.
    `context_window` is needed for a model that is not well known, and `options` are the sessions'.
    """
    theirs = getattr(sdk, "_client", None)  # Neither SDK has a public name for its HTTP client.
    http = http_of(theirs.http.client if isinstance(theirs, _StandIn) else theirs)
    if http is None or not hasattr(sdk, "with_options"):
        raise TypeError(f"`wrap` takes a client of the openai or the anthropic package, not a {type(sdk).__name__}.")
    if isinstance(http, AsyncHttp):
        kind = combined(_AsyncStandIn, http.package.AsyncClient)
    else:
        kind = combined(_BlockingStandIn, http.package.Client)
    return cast(Sdk, sdk.with_options(http_client=kind(http, Host(session, **settings))))


class _StandIn:
    """Stands in for the user's HTTP client, which still builds and sends every request, and is never closed by us."""

    def __init__(self, http: Http, host: Host) -> None:
        self.http, self.sidecar = http, Sidecar(host)
        self._host, self._has_closed = host, False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "http").client, name)

    @property
    def is_closed(self) -> bool:
        return self._has_closed or self.http.client.is_closed

    def build_request(self, *positional: Any, **named: Any) -> Any:
        return self.http.client.build_request(*positional, **named)

    async def _relay(self, request: Any, arguments: dict[str, Any]) -> Any:
        if self._has_closed:
            raise RuntimeError("Cannot send a request, as the client has been closed.")
        return await relay(self._host, self.http, request, arguments)


class _BlockingStandIn(_StandIn):
    def send(self, request: Any, **arguments: Any) -> Any:
        return finish(self._relay(request, arguments))

    def close(self) -> None:
        self._has_closed = True
        self.sidecar.close()


class _AsyncStandIn(_StandIn):
    async def send(self, request: Any, **arguments: Any) -> Any:
        return await self._relay(request, arguments)

    async def aclose(self) -> None:
        self._has_closed = True
        await self.http.caller.run(self.sidecar.close)
