"""Results that are worked out once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
    """`functools.cached_property` without its lock, which in Python 3.11 makes one session wait for another's value."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _: type) -> T:
        if instance is None:
            raise AttributeError(self._compute.__name__)
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def remembering_short(compute: Callable[[str], T], *, longest: int, most: int) -> Callable[[str], T]:
    """Keeps the results for `most` texts of up to `longest` characters, so its memory is bounded."""
    remembered = lru_cache(most)(compute)
    return lambda text: remembered(text) if len(text) <= longest else compute(text)
