"""`session/cost`: adds up a session's calls, at the list prices of genai-prices. It takes no lock."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.errors import Refusal
from sidecar.recall.inspection.calls import Call, Recorder, beside_unmanaged
from sidecar.storage.files import refusing
from sidecar.storage.folder import SessionFolder
from sidecar.storage.reader import LogReader
from sidecar.storage.replay import first_state, rewinds_in
from sidecar_protocol.spending import CostParams, CostResult, Spend

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@refusing("read the session's cost")
def cost(home: Path, params: CostParams) -> CostResult:
    folder, price_as = SessionFolder(home, params.session_id), params.price_as
    if not folder.exists():
        raise Refusal("unknownSession", f"There is no session {params.session_id!r}.")
    if price_as is not None and not _listed(price_as):
        raise Refusal("invalidParams", f"No price is known for a model named {price_as!r}.", field="priceAs")
    with LogReader(folder.log) as log:
        log.leave_out_torn_line()
        recorder = Recorder(first_state(log), rewinds_in(log.after(None)))
        for line in log.after(None):
            recorder.follow(line.change())
    is_managed = recorder.session.sent
    # A history that was handed over whole, with no usage, was paid for elsewhere.
    pairs = list(beside_unmanaged(each for each in recorder.steps if each.usage or each.is_managed == is_managed))
    calls, unmanaged = [call for call, _ in pairs], [call for _, call in pairs]
    names = {price_as or _name(call) for call in (*calls, *recorder.summaries)}
    return CostResult(
        params.session_id,
        conversation=_spend(calls, price_as),
        summaries=_spend(recorder.summaries, price_as),
        unmanaged=_spend(unmanaged, price_as),
        too_large=sum(call.usage.input > call.model.context_window for call in unmanaged),
        is_managed=is_managed,
        unpriced=tuple(sorted(name for name in names if not _listed(name))),
    )


def _spend(calls: Sequence[Call], price_as: str | None) -> Spend:
    prices = [_dollars(call, price_as or _name(call)) for call in calls]
    return Spend(
        calls=len(calls),
        input=sum(call.usage.input for call in calls),
        cached=sum(call.usage.cached for call in calls),
        output=sum(call.usage.output for call in calls),
        estimated=sum(call.is_estimated for call in calls),
        dollars=None if None in prices else round(sum(filter(None, prices)), 6),
    )


def _name(call: Call) -> str:
    return call.usage.model or call.model.name


def _dollars(call: Call, name: str) -> float | None:
    """Prices one call by itself, since a long request can have a higher rate, and prices change over time."""
    from genai_prices import Usage

    if not (listed := _listed(name)):
        return None
    (provider, model), used = listed, call.usage
    cached = min(used.cached, used.input)
    written = min(used.cache_write, used.input - cached)
    usage = Usage(
        input_tokens=used.input,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(used.cache_write_hour, written),
        output_tokens=used.output,
    )
    when = datetime.fromtimestamp(call.time, UTC)
    return float(model.calc_price(usage, provider, genai_request_timestamp=when).total_price)


@lru_cache(maxsize=64)
def _listed(name: str) -> "tuple[Provider, ModelInfo] | None":
    """Finds a model at its maker, also behind a gateway's prefix."""
    from genai_prices.data_snapshot import get_snapshot  # Late, since it takes a third of a second.

    for reference in (name, name.rpartition("/")[2]):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(reference, None, None, None)
    return None
