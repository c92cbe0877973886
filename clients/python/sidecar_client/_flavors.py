"""Lets one `async def` serve as a method of both the blocking and the async classes.

What a blocking object awaits never suspends, so its coroutines run to the end in one step, with no event loop.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast, overload

Params = ParamSpec("Params")
Result = TypeVar("Result")


class Blocking:
    """Its operations return their results."""


class Awaiting:
    """Its operations return coroutines."""


def finish(coroutine: Coroutine[Any, Any, Result]) -> Result:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(Result, end.value)
    coroutine.close()
    raise RuntimeError("A blocking client cannot wait for an event loop. Use AsyncClient.")


class operation(Generic[Params, Result]):
    """Decorates a coroutine method."""

    def __init__(self, method: Callable[Concatenate[Any, Params], Coroutine[Any, Any, Result]]) -> None:
        self._awaiting = method
        self._blocking = wraps(method)(lambda *args, **kwargs: finish(method(*args, **kwargs)))
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[Params, Result]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: type) -> Callable[Params, Coroutine[Any, Any, Result]]: ...
    def __get__(self, instance: object, owner: type) -> object:
        method = self._blocking if issubclass(owner, Blocking) else self._awaiting
        return method if instance is None else MethodType(method, instance)


class iteration(Generic[Params, Result]):
    """Decorates an async generator method."""

    def __init__(self, method: Callable[Concatenate[Any, Params], AsyncIterator[Result]]) -> None:
        self._awaiting = method
        self._blocking = wraps(method)(lambda *args, **kwargs: _iterate(method(*args, **kwargs)))
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[Params, Iterator[Result]]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: type) -> Callable[Params, AsyncIterator[Result]]: ...
    def __get__(self, instance: object, owner: type) -> object:
        method = self._blocking if issubclass(owner, Blocking) else self._awaiting
        return method if instance is None else MethodType(method, instance)


def _iterate(values: AsyncIterator[Result]) -> Iterator[Result]:
    while True:
        try:
            yield finish(cast(Coroutine[Any, Any, Result], anext(values)))
        except StopAsyncIteration:
            return
