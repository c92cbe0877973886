"""The connections that follow one session, and the lease that one of them may hold."""

from sidecar.daemon.transport.interface import Peer, PeerFailed
from sidecar.errors import Refusal
from sidecar.summarizers.interface import HostFailed
from sidecar_protocol.common import Wire
from sidecar_protocol.context import CompleteParams, CompleteResult


class Windows:
    def __init__(self) -> None:
        self.following: list[Peer] = []
        self.holder: Peer | None = None
        self.last_preparer: Peer | None = None

    def join(self, peer: Peer) -> None:
        if peer.connected and peer not in self.following:
            self.following.append(peer)

    def leave(self, peer: Peer) -> bool:
        """Returns whether that ended a lease."""
        self.following = [each for each in self.following if each is not peer]
        if self.last_preparer is peer:
            self.last_preparer = None
        held = self.holder is peer
        if held:
            self.holder = None
        return held

    def notify(self, method: str, params: Wire) -> None:
        for peer in self.following:
            peer.notify(method, params)

    def warn(self, message: str) -> None:
        for peer in self.following:
            peer.warn(message)

    def require_turn(self, peer: Peer) -> None:
        if self.holder not in (None, peer):
            raise Refusal("turnHeld", "Another window is in the middle of a turn. Wait for it, or take it with force.")

    def offering_model(self) -> list[Peer]:
        """The window that last prepared comes first."""
        peers = dict.fromkeys([self.last_preparer, *self.following])
        return [peer for peer in peers if peer and peer.connected and peer.offers_model]

    async def complete(self, params: CompleteParams) -> CompleteResult:
        """Moves on to another window if the one that was asked leaves."""
        while peers := self.offering_model():
            try:
                return await peers[0].request("model/complete", params, CompleteResult)
            except PeerFailed as failure:
                if peers[0].connected:
                    raise HostFailed(str(failure)) from None
        raise HostFailed("no window offers its model")
