"""The connections that use one session: which follow it, whose environment counts, and who holds its lease."""

from collections.abc import Mapping

from sidecar.daemon.transport.interface import Peer, PeerFailed
from sidecar.errors import Refusal
from sidecar.summarizers.interface import HostFailed
from sidecar_protocol.common import Wire
from sidecar_protocol.context import CompleteParams, CompleteResult


class Windows:
    """`environment` is that of the first to open the session or, while nobody has it open, of the last caller."""

    def __init__(self) -> None:
        self.following: list[Peer] = []
        self.holder: Peer | None = None
        self.last_preparer: Peer | None = None
        self.environment: Mapping[str, str] = {}
        self._openers: set[Peer] = set()
        self._last_caller: Peer | None = None

    @property
    def are_gone(self) -> bool:
        return not (self.following or self.holder or (self._last_caller and self._last_caller.connected))

    def called_by(self, peer: Peer) -> None:
        self._last_caller = peer
        if not self._openers:
            self.environment = peer.environment

    def join(self, peer: Peer, *, opens: bool = False) -> None:
        if peer.connected and peer not in self.following:
            self.following.append(peer)
        if peer.connected and opens:
            self._openers.add(peer)

    def leave(self, peer: Peer) -> bool:
        """Returns whether that ended a lease."""
        self.following = [each for each in self.following if each is not peer]
        self._openers.discard(peer)
        if self.last_preparer is peer:
            self.last_preparer = None
        if self._last_caller is peer:
            self._last_caller = None
        held = self.holder is peer
        if held:
            self.holder = None
        return held

    def clear(self) -> None:
        self.following, self._openers = [], set()
        self.holder = self.last_preparer = self._last_caller = None

    def is_open_elsewhere(self, peer: Peer) -> bool:
        return bool(self._openers - {peer})

    def notify(self, method: str, params: Wire) -> None:
        for peer in self.following:
            peer.notify(method, params)

    def warn(self, message: str) -> None:
        """The caller hears of it too, whether it follows or not."""
        for peer in dict.fromkeys([*self.following, self._last_caller]):
            if peer and peer.connected:
                peer.warn(message)

    def require_turn(self, peer: Peer) -> None:
        if self.holder not in (None, peer):
            raise Refusal("turnHeld", "Another window is in the middle of a turn. Wait for it, or take it with force.")

    def offering_model(self, only_preparer: bool) -> list[Peer]:
        """The window that last prepared comes first. An agent's conversation goes to no other window's provider."""
        peers = dict.fromkeys([self.last_preparer, *(() if only_preparer else (*self.following, self._last_caller))])
        return [peer for peer in peers if peer and peer.connected and peer.offers_model]

    async def complete(self, only_preparer: bool, params: CompleteParams) -> CompleteResult:
        """Moves on to another window if the one that was asked is leaving, and so no longer offers its model."""
        while peers := self.offering_model(only_preparer):
            try:
                return await peers[0].request("model/complete", params, CompleteResult)
            except PeerFailed as failure:
                if peers[0] in self.offering_model(only_preparer):
                    raise HostFailed(str(failure)) from None
        raise HostFailed("no window offers its model")
