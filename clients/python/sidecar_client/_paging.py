"""Following `nextCursor`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from sidecar_protocol import Wire

Page = TypeVar("Page")
Ask = Callable[[str, Wire, float | None], Awaitable[Wire]]


class Pages(AsyncIterator[Page]):
    """Not a generator, so that one left unfinished needs no event loop to clean up after it."""

    def __init__(self, ask: Ask, method: str, params: Wire, _result: type[Page], timeout: float | None = None) -> None:
        self._ask, self._method, self._timeout = ask, method, timeout
        self._params: Any = params

    async def __anext__(self) -> Page:
        if self._params is None:
            raise StopAsyncIteration
        page: Any = await self._ask(self._method, self._params, self._timeout)
        self._params = None if page.next_cursor is None else replace(self._params, cursor=page.next_cursor)
        return cast(Page, page)
