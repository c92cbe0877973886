"""The cost of a conversation beside that of the same one unmanaged, for the terminal, `--json` and the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidecar.cli.terminal import counted
from sidecar.cost import Bill, Prices, Request, bill, saving


class Comparison(NamedTuple):
    """`too_large` counts the unmanaged requests that would not have fit the budget."""

    managed: Bill
    unmanaged: Bill
    prices: Prices
    lifetime_s: int | None
    has_times: bool
    too_large: int

    @classmethod
    def of(
        cls,
        managed: Sequence[Request],
        unmanaged: Sequence[Request],
        prices: Prices,
        lifetime_s: int | None,
        budget: int,
    ) -> "Comparison":
        return cls(
            bill(managed, prices, lifetime_s),
            bill(unmanaged, prices, lifetime_s),
            prices,
            lifetime_s,
            has_times=any(each.pause_s is not None for each in managed),
            too_large=sum(each.tokens > budget for each in unmanaged),
        )

    def as_json(self) -> dict[str, object]:
        saved = saving(self.managed, self.unmanaged)
        return {
            "managed": _bill_as_json(self.managed),
            "unmanaged": _bill_as_json(self.unmanaged) | {"tooLarge": self.too_large},
            "saving": None if saved is None else round(saved, 4),
            "cacheRead": self.prices.cache_read,
            "cacheWrite": self.prices.cache_write,
            "cacheTtlS": self.lifetime_s,
            "hasTimes": self.has_times,
            "expiries": self.managed.expiries,
        }

    def rows(self) -> Iterator[tuple[str, ...]]:
        """A title, the managed figure and the unmanaged one."""
        both = self.managed, self.unmanaged
        yield "Largest request", *(f"{each.largest:,}" for each in both)
        yield "Input tokens", *(f"{each.sent:,}" for each in both)
        yield "Cached", *(f"{each.cached / max(each.sent, 1):.0%}" for each in both)
        yield "Cost in uncached tokens", *(f"{each.cost:,.0f}" for each in both)
        if self.prices.per_million is not None:
            yield "Cost at the given price", *(f"{each.amount:,.2f}" for each in both)

    def verdict(self) -> str:
        percent = round(100 * (saving(self.managed, self.unmanaged) or 0))
        outcome = f"{abs(percent)}% {'less' if percent > 0 else 'MORE'} than" if percent else "the same as"
        too_large = f" Unmanaged, {counted(self.too_large, 'request')} would not have fit." if self.too_large else ""
        return f"Managed input costs about {outcome} unmanaged.{too_large}"

    def assumptions(self) -> Iterator[str]:
        read, write = self.prices.cache_read, self.prices.cache_write
        yield f"The cost is an estimate. A cached token counts {read:g} and any other {write:g}."
        if not self.has_times:
            yield "The log has no times, so the cache never expires."
        elif self.lifetime_s is None:
            yield "No lifetime is stated, so the cache never expires. Give one with --set cacheTtlS=SECONDS."
        else:
            pauses = counted(self.managed.expiries, "pause")
            yield f"The cache lasts {self.lifetime_s:,} s, and by the log's times it expired in {pauses}."
        yield "Summaries and output are not counted."


def _bill_as_json(each: Bill) -> dict[str, object]:
    return {
        "largestRequest": each.largest,
        "inputTokens": each.sent,
        "cachedTokens": each.cached,
        "costTokens": round(each.cost),
        "amount": None if each.amount is None else round(each.amount, 4),
    }
