"""What a run of requests costs at a provider that caches their common prefix. It is an estimate, of input only."""

from collections.abc import Iterable
from typing import NamedTuple

# Relative to an uncached token. These are Anthropic's rates, for its five-minute cache and for that of an hour.
CACHE_READ, CACHE_WRITE, HOUR_CACHE_WRITE = 0.1, 1.25, 2.0


class Request(NamedTuple):
    """`shared` of its tokens are how the request before starts too. `pause_s` is the time since that, if known."""

    tokens: int
    shared: int = 0
    pause_s: float | None = None


class Prices(NamedTuple):
    """The price of a million uncached tokens, and the factors for a cached token and for any other."""

    per_million: float | None = None
    cache_read: float = CACHE_READ
    cache_write: float = CACHE_WRITE


class Bill(NamedTuple):
    """`cost` is in uncached input tokens, and `amount` in the currency of the price."""

    sent: int
    cached: int
    largest: int
    expiries: int
    cost: float
    amount: float | None


def bill(requests: Iterable[Request], prices: Prices, lifetime_s: float | None = None) -> Bill:
    """Prices the requests. With no lifetime the cache never expires."""
    sent = cached = largest = expiries = 0
    for request in requests:
        sent, largest = sent + request.tokens, max(largest, request.tokens)
        if lifetime_s is not None and (request.pause_s or 0) > lifetime_s:
            expiries += 1
        else:
            cached += min(request.shared, request.tokens)
    cost = prices.cache_read * cached + prices.cache_write * (sent - cached)
    amount = None if prices.per_million is None else cost * prices.per_million / 1e6
    return Bill(sent, cached, largest, expiries, cost, amount)


def saving(managed: Bill, unmanaged: Bill) -> float | None:
    """The share of the unmanaged cost that was saved. A loss is negative. None if there was no cost to save on."""
    return 1 - managed.cost / unmanaged.cost if unmanaged.cost else None
