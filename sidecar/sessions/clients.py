"""A client as the sessions see it, and the clients of one session."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from sidecar.errors import Refusal
from sidecar.summarizers.interface import HostFailed
from sidecar_protocol.common import Wire
from sidecar_protocol.context import CompleteParams, CompleteResult

Result = TypeVar("Result", bound=Wire)


class ClientFailed(Exception):
    """The client answered a request with an error or with nonsense, or it left."""


class Client(Protocol):
    """One connection. Hashable by identity; all its methods belong to the event loop's thread."""

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables of the process that the editor started, which need not be the daemon."""

    @property
    def offers_model(self) -> bool: ...

    @property
    def client_id(self) -> str | None:
        """The name under which a client comes back on a new connection, if it gave one."""

    @property
    def connected(self) -> bool: ...

    def notify(self, method: str, params: Wire) -> None:
        """Queues the notification and never waits."""

    def warn(self, message: str) -> None:
        """Shows a warning to the user."""

    async def request(self, method: str, params: Wire, result: type[Result]) -> Result:
        """Asks the client. Raises `ClientFailed`. Cancelling it cancels the request there too."""

    def progress(self, title: str) -> AbstractContextManager[Callable[[str], None]]:
        """Reports the progress of the request being handled, if the client can show it, and never waits."""


class Clients:
    """Who follows one session, who holds its lease, and whose environment counts."""

    def __init__(self) -> None:
        self.following: list[Client] = []
        self.lease_holder: Client | None = None
        self.last_preparer: Client | None = None
        self.lease_is_extractive = False
        self._openers: dict[Client, None] = {}  # In the order that they came.
        self._last_caller: Client | None = None

    @property
    def environment(self) -> Mapping[str, str]:
        """That of the first client that still has the session open, or else of the last caller, until it leaves."""
        lender = next(iter(self._openers), self._last_caller)
        environment = lender.environment if lender else {}
        if self.lease_holder and self.lease_is_extractive:
            return {**environment, "SIDECAR_SUMMARIZER": "extractive"}
        return environment

    @property
    def are_gone(self) -> bool:
        return not (self.following or self.lease_holder or (self._last_caller and self._last_caller.connected))

    def called_by(self, client: Client) -> None:
        self._last_caller = client

    def is_called_by(self, client_id: str) -> bool:
        return self._last_caller is not None and self._last_caller.client_id == client_id

    def join(self, client: Client, *, opens: bool = False) -> None:
        if client.connected and client not in self.following:
            self.following.append(client)
        if client.connected and opens:
            self._openers[client] = None

    def leave(self, client: Client) -> bool:
        """Forgets a client, and returns whether that ended a lease."""
        self.following = [each for each in self.following if each is not client]
        self._openers.pop(client, None)
        if self.last_preparer is client:
            self.last_preparer = None
        if self._last_caller is client:
            self._last_caller = None
        held = self.lease_holder is client
        if held:
            self.lease_holder = None
        return held

    def is_open_elsewhere(self, client: Client) -> bool:
        return bool(self._openers.keys() - {client})

    def notify(self, method: str, params: Wire) -> None:
        for client in self.following:
            client.notify(method, params)

    def warn(self, message: str) -> None:
        """Warns the followers and the last caller."""
        for client in dict.fromkeys([*self.following, self._last_caller]):
            if client and client.connected:
                client.warn(message)

    def require_lease(self, client: Client) -> None:
        """Refuses a client while another holds the lease."""
        if self.lease_holder not in (None, client):
            raise Refusal("turnHeld", "Another client is in the middle of a turn. Wait for it, or take it with force.")

    def offering_model(self, only_preparer: bool) -> list[Client]:
        """The clients to ask for a summary, the last preparer first. An agent's history goes to no other provider."""
        others = () if only_preparer else (*self.following, self._last_caller)
        return [
            each
            for each in dict.fromkeys([self.last_preparer, *others])
            if each and each.connected and each.offers_model
        ]

    async def complete(self, only_preparer: bool, params: CompleteParams) -> CompleteResult:
        """Asks a client's model, and moves on to the next if that client is leaving."""
        while clients := self.offering_model(only_preparer):
            try:
                return await clients[0].request("model/complete", params, CompleteResult)
            except ClientFailed as failure:
                if clients[0] in self.offering_model(only_preparer):
                    raise HostFailed(str(failure)) from None
        raise HostFailed("no client offers its model")
