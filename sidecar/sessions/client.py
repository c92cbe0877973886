"""Where the transport and the sessions meet. Neither knows more of the other than this."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from sidecar_protocol.common import Wire

Result = TypeVar("Result", bound=Wire)


class ClientFailed(Exception):
    """The host answered a request with an error or with nonsense, or it left."""


class Client(Protocol):
    """One connection. Hashable by identity; all its methods belong to the event loop's thread."""

    @property
    def environment(self) -> Mapping[str, str]:
        """That of the process that the editor started, which need not be the daemon."""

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
        """Shows a warning to the user, through `window/showMessage`."""

    async def request(self, method: str, params: Wire, result: type[Result]) -> Result:
        """Raises `ClientFailed`. Cancelling it sends `$/cancelRequest`."""

    def progress(self, title: str) -> AbstractContextManager[Callable[[str], None]]:
        """Reports `$/progress` for the request being handled, if the client can show it, and never waits."""


Handler = Callable[[Client, Any], Awaitable[Wire]]
"""Started in the order that requests arrive. Raises `Refusal`. Cancelled by `$/cancelRequest` and by a hang-up."""


class Service(Protocol):
    @property
    def handlers(self) -> Mapping[str, Handler]:
        """By method; the types of the params are in `sidecar_protocol.methods.REQUESTS`."""

    async def document(self, client: Client, uri: str) -> str:
        """The text of a `sidecar://` document."""

    def is_busy_since(self, moment: float) -> bool:
        """Whether any session has changed after that `time.monotonic`."""

    def leave(self, client: Client) -> None:
        """Called once, when the connection has ended."""
