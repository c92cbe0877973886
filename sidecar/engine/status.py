"""What fills the window."""

from collections import Counter

from sidecar.draft import Draft
from sidecar.history import injected, rounds
from sidecar.history.items import Entry
from sidecar_protocol.common import Usage


def usage_of(draft: Draft) -> Usage:
    return Usage(draft.predicted, draft.session.budget, draft.rules.count.estimated or draft.history.estimated)


def tokens_by_kind(draft: Draft) -> dict[str, int]:
    """The item kinds, and `tools`, `instructions`, `summary` and `ledger`. Scaled to add up to about the usage."""
    frame, history = draft.session.frame, draft.history
    kinds = Counter({"system": frame.system_tokens, "tools": frame.tools_tokens})
    for entry in history.head:
        kinds["ledger" if entry.text_of("user").startswith(f"<{injected.LEDGER_TAG}") else "summary"] += entry.tokens
    for entry in (*history.preamble, *history.entries):
        for item, tokens in zip(entry.items, _part_tokens(entry), strict=True):
            kinds["instructions" if injected.is_instructions(entry) else item.kind] += tokens
    return _scaled(draft, kinds)


def tokens_by_tool(draft: Draft) -> dict[str, int]:
    """Of the results."""
    tools: Counter[str] = Counter()
    for exchange in rounds.exchanges(draft.history.entries, draft.spans):
        if exchange.answerer:
            tools[exchange.call.name] += _part_tokens(exchange.answerer)[exchange.part]
    return _scaled(draft, tools)


def _part_tokens(entry: Entry) -> list[int]:
    """A message is counted whole, so its parts share the count by their length."""
    lengths = [len(item.words) + item.opaque_size + 4000 * len(item.media) + 1 for item in entry.items]
    return [round(entry.tokens * length / sum(lengths)) for length in lengths]


def _scaled(draft: Draft, tokens: Counter[str]) -> dict[str, int]:
    scale = draft.predicted / max(draft.used, 1)
    return {name: round(count * scale) for name, count in tokens.most_common() if count}
