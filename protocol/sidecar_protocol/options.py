"""Session options and their defaults. Percentages are of the budget."""

from typing import Annotated, Literal

from msgspec import Meta, field

from sidecar_protocol.common import Natural, Positive, Wire

Percent = Annotated[float, Meta(ge=0, le=100)]
CompactionMode = Literal["summary", "transcript", "segments"]
CompactionDetail = Literal["verbose", "balanced", "minimal", "none"]
OnFailure = Literal["degrade", "ask", "fail"]
SummarizerName = Literal["auto", "client", "openai", "anthropic", "extractive"]
ToolKind = Literal["read", "edit", "run", "plan", "other", "ask", "skill"]


class Options(Wire, frozen=True, forbid_unknown_fields=True):
    """`session/open` takes any subset; `null` returns an option to its configured value."""

    compaction_mode: CompactionMode = "segments"
    compaction_detail: CompactionDetail = "verbose"
    trigger_percent: Annotated[float, Meta(gt=0, le=100)] = 70
    target_percent: Annotated[float, Meta(gt=0, le=100)] = 55
    lead_percent: Percent = 10
    two_pass: Literal["auto", "always", "off"] = "auto"
    on_failure: OnFailure = "degrade"
    summarizer: SummarizerName = "auto"
    keep_recent: Natural = 2
    tail_percent: Percent = 12
    summary_percent: Percent = 7
    max_summaries: Annotated[int, Meta(ge=2, le=20)] = 3
    ledger_percent: Percent = 10
    pin_percent: Percent = 25
    tool_kinds: dict[str, ToolKind] = field(default_factory=dict)

    pruning: Literal["stable", "classic", "off"] = "stable"
    prune_above_percent: Percent = 50
    prune_trim_chars: Positive = 4000
    prune_keep_chars: Natural = 1500
    prune_keep_turns: Natural = 3
    prune_clear_turns: Positive = 10
    prune_keep_rounds: Natural = 3
    prune_keep_percent: Percent = 8
    prune_gain_percent: Percent = 60
    max_result_percent: Annotated[float, Meta(gt=0, le=100)] = 20

    max_body_bytes: Positive = 50_000_000
    cache_markers: Literal["auto", "forward", "always"] = "auto"

    passthrough: bool = False
    recall_tools: bool = True
    max_read_percent: Percent = 50
    cache_ttl_s: Natural = 0
