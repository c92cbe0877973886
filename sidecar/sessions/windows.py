"""The connections that use one session: which follow it, whose environment counts, and who holds its lease."""

from collections.abc import Mapping

from sidecar.errors import Refusal
from sidecar.sessions.client import Client, ClientFailed
from sidecar.summarizers.interface import HostFailed
from sidecar_protocol.common import Wire
from sidecar_protocol.context import CompleteParams, CompleteResult


class Windows:
    """`environment` is that of the first to open the session or, while nobody has it open, of the last caller."""

    def __init__(self) -> None:
        self.following: list[Client] = []
        self.holder: Client | None = None
        self.last_preparer: Client | None = None
        self.environment: Mapping[str, str] = {}
        self._openers: set[Client] = set()
        self._last_caller: Client | None = None

    @property
    def are_gone(self) -> bool:
        return not (self.following or self.holder or (self._last_caller and self._last_caller.connected))

    def called_by(self, client: Client) -> None:
        self._last_caller = client
        if not self._openers:
            self.environment = client.environment

    def join(self, client: Client, *, opens: bool = False) -> None:
        if client.connected and client not in self.following:
            self.following.append(client)
        if client.connected and opens:
            self._openers.add(client)

    def leave(self, client: Client) -> bool:
        """Returns whether that ended a lease."""
        self.following = [each for each in self.following if each is not client]
        self._openers.discard(client)
        if self.last_preparer is client:
            self.last_preparer = None
        if self._last_caller is client:
            self._last_caller = None
        held = self.holder is client
        if held:
            self.holder = None
        return held

    def clear(self) -> None:
        self.following, self._openers = [], set()
        self.holder = self.last_preparer = self._last_caller = None

    def is_open_elsewhere(self, client: Client) -> bool:
        return bool(self._openers - {client})

    def notify(self, method: str, params: Wire) -> None:
        for client in self.following:
            client.notify(method, params)

    def warn(self, message: str) -> None:
        """The caller hears of it too, whether it follows or not."""
        for client in dict.fromkeys([*self.following, self._last_caller]):
            if client and client.connected:
                client.warn(message)

    def require_turn(self, client: Client) -> None:
        if self.holder not in (None, client):
            raise Refusal("turnHeld", "Another window is in the middle of a turn. Wait for it, or take it with force.")

    def offering_model(self, only_preparer: bool) -> list[Client]:
        """The window that last prepared comes first. An agent's conversation goes to no other window's provider."""
        clients = dict.fromkeys([self.last_preparer, *(() if only_preparer else (*self.following, self._last_caller))])
        return [client for client in clients if client and client.connected and client.offers_model]

    async def complete(self, only_preparer: bool, params: CompleteParams) -> CompleteResult:
        """Moves on to another window if the one that was asked is leaving, and so no longer offers its model."""
        while clients := self.offering_model(only_preparer):
            try:
                return await clients[0].request("model/complete", params, CompleteResult)
            except ClientFailed as failure:
                if clients[0] in self.offering_model(only_preparer):
                    raise HostFailed(str(failure)) from None
        raise HostFailed("no window offers its model")
