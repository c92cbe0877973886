"""How long a request asks the provider to keep its prompt cached."""

import re
from collections.abc import Iterable
from typing import Any

from sidecar.dialects.markers import markers_in

_DEFAULT_TTL = "5m"  # What Anthropic documents for a `cache_control` without one.
_DURATION = re.compile(r"([1-9][0-9]{0,5})([smh])")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def stated_lifetime(prompt: Iterable[Any], settings: Any) -> int | None:
    """The longest lifetime that a request states, in seconds. `prompt` is its tools, system text and messages.

    None if it states none, or any that is not a duration, such as OpenAI's `in_memory`.
    """
    controls = [each["cache_control"] for each in markers_in([*prompt, settings]) if "cache_control" in each]
    stated = [_field(control, "ttl") or _DEFAULT_TTL for control in controls]
    stated += [_field(settings, "prompt_cache_retention"), _field(_field(settings, "prompt_cache_options"), "ttl")]
    durations = [_DURATION.fullmatch(str(each)) for each in stated if each is not None]
    if not all(durations):
        return None
    return max((int(each[1]) * _SECONDS[each[2]] for each in durations if each), default=None)


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None
