"""`session/cost`: what a session's model calls cost, beside the same calls with the whole conversation in each."""

from typing import Annotated

from msgspec import Meta

from sidecar_protocol.common import SessionId, Wire


class CostParams(Wire, frozen=True):
    """`priceAs` names the model whose prices to use, in place of those of the models that were called."""

    session_id: SessionId
    price_as: Annotated[str, Meta(max_length=4096)] | None = None


class Spend(Wire, frozen=True):
    """The sum over some calls. `input` includes `cached`. `estimated` counts the calls with no figures reported."""

    calls: int
    input: int
    cached: int
    output: int
    estimated: int
    dollars: float | None = None


class CostResult(Wire, frozen=True):
    """`unmanaged` is always an estimate. What was saved is `unmanaged`, less `conversation` and `summaries`."""

    session_id: str
    conversation: Spend
    summaries: Spend
    unmanaged: Spend
    too_large: int
    is_managed: bool
    unpriced: tuple[str, ...] = ()
