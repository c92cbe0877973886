"""The settings that the rest of the daemon reads."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field

from sidecar_protocol.common import Positive
from sidecar_protocol.options import Options

SummarizerName = Literal["client", "openai", "anthropic"]
MODEL_SUMMARIZERS: tuple[SummarizerName, ...] = get_args(SummarizerName)

# The upper bound keeps out TOML's `inf`, which JSON cannot show and timers cannot take.
Seconds = Annotated[float, Meta(gt=0, le=10**9)]
Address = Annotated[str, Meta(pattern=r"^https?://[^\s/]", description="an address that starts with http(s)://")]
VariableName = Annotated[
    str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z", description="the name of an environment variable, not the key")
]


class SummarizerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    model: Annotated[str, Meta(min_length=1)] | None = None
    base_url: Address | None = None
    api_key_env: VariableName | None = None
    context_window: Positive | None = None
    max_output_tokens: Positive | None = None
    timeout_s: Seconds = 120


class DaemonSettings(Struct, frozen=True, forbid_unknown_fields=True):
    idle_session_s: Seconds = 300
    idle_exit_s: Seconds = 1800
    max_summary_calls: Positive = 4


class Settings(Struct, frozen=True):
    """What holds for one session."""

    options: Options = field(default_factory=Options)
    summarizers: Mapping[SummarizerName, SummarizerSettings] = field(
        default_factory=lambda: dict.fromkeys(MODEL_SUMMARIZERS, SummarizerSettings())
    )
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Overrides for fields of `ModelFacts`."""


class Setting(Struct, frozen=True):
    """One value in force. `key` is dotted, as in TOML; `origin` names the variable, the session or the file."""

    key: str
    value: Any
    origin: str
