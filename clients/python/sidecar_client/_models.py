"""A model's window and the room for its reply, for a host that sees only requests."""

from contextlib import suppress

from sidecar_protocol import Model

UNKNOWN_WINDOW = 2_000_000
"""So large that nothing leaves the request until the provider refuses one and the daemon learns the limit."""
_USUAL_OUTPUT = 8192


def model_of(name: str, window: int, output_cap: int | None, earlier: Model | None) -> Model:
    """The room for the reply never shrinks, since each change of the budget costs the provider's cache."""
    wanted = output_cap or _USUAL_OUTPUT
    reserved = wanted if wanted <= window // 2 else window // 4  # Some agents ask for more than a window holds.
    if earlier and (earlier.name, earlier.context_window) == (name, window):
        reserved = max(reserved, earlier.max_output_tokens)
    return Model(name, window, reserved)


def listed_window(name: str, url: str | None) -> int | None:
    """By the provider's own entry, and else by the model's maker, also behind a gateway's prefix."""
    from genai_prices.data_snapshot import get_snapshot  # Late, since it takes a third of a second.

    for reference, api_url in ((name, url), (name, None), (name.rpartition("/")[2], None)):
        with suppress(LookupError):
            if window := get_snapshot().find_provider_model(reference, None, None, api_url)[1].context_window:
                return window
    return None
