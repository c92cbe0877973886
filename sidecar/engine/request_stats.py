"""Measures a request: what fills the window now, and the size of those that `context/prepare` gave out."""

from collections import Counter

from msgspec import Struct

from sidecar.draft import Draft
from sidecar.history import injected, rounds
from sidecar.history.items import Entry
from sidecar.pruning.images import body_size
from sidecar_protocol.common import Usage

_KEPT = 32


class RequestStats(Struct, frozen=True):
    """The measures of a request that `context/prepare` handed out. `attempt` is the remedy that it held."""

    estimate: int
    size: int
    images: int
    model: str
    reminder: str | None
    attempt: int = 0

    @classmethod
    def of(cls, draft: Draft, reminder: str | None = None) -> "RequestStats":
        model, attempt = draft.session.profile.model.name, draft.session.attempt
        return cls(
            draft.used, body_size(draft), draft.history.images, model, reminder, attempt.number if attempt else 0
        )


class RecentRequests:
    """Keeps the measures of the newest few requests, by revision and by connection."""

    def __init__(self) -> None:
        self._by_key: dict[object, RequestStats] = {}

    def add(self, connection: object, revision: int, stats: RequestStats) -> None:
        for key in (connection, revision):
            self._by_key.pop(key, None)
            self._by_key[key] = stats
        for key in list(self._by_key)[:-_KEPT]:
            del self._by_key[key]

    def find(self, connection: object, revision: int | None, now: Draft) -> RequestStats | None:
        """Finds the request that a report is about. With no record it takes the current one, unless that moved on."""
        if stats := self._by_key.get(connection if revision is None else revision):
            return stats
        is_current = revision is None or revision >= now.base.transcript_revision
        return RequestStats.of(now) if is_current and not now.base.rewrite else None


def usage_of(draft: Draft) -> Usage:
    return Usage(draft.predicted, draft.session.budget, draft.rules.count.estimated or draft.history.estimated)


def tokens_by_kind(draft: Draft) -> dict[str, int]:
    """Splits the usage among the item kinds, and `tools`, `instructions`, `summary` and `ledger`."""
    frame, history = draft.session.frame, draft.history
    kinds = Counter({"system": frame.system_tokens, "tools": frame.tools_tokens})
    for entry in history.head:
        kinds[head_kind(entry)] += entry.tokens
    for entry in (*history.preamble, *history.entries):
        for item, tokens in zip(entry.items, part_tokens(entry), strict=True):
            kinds["instructions" if injected.is_instructions(entry) else item.kind] += tokens
    return _scaled(draft, kinds)


def head_kind(entry: Entry) -> str:
    return "ledger" if entry.text_of("user").startswith(f"<{injected.LEDGER_TAG}") else "summary"


def tokens_by_tool(draft: Draft) -> dict[str, int]:
    """Counts the tokens of each tool's results."""
    tools: Counter[str] = Counter()
    for exchange in rounds.exchanges(draft.history.entries, draft.spans):
        if exchange.answerer:
            tools[exchange.call.name] += part_tokens(exchange.answerer)[exchange.part]
    return _scaled(draft, tools)


def part_tokens(entry: Entry) -> list[int]:
    """Shares out a message's count among its parts by their length, since it is counted whole."""
    lengths = [len(item.words) + item.opaque_size + 4000 * len(item.media) + 1 for item in entry.items]
    return [round(entry.tokens * length / sum(lengths)) for length in lengths]


def _scaled(draft: Draft, tokens: Counter[str]) -> dict[str, int]:
    scale = draft.predicted / max(draft.used, 1)
    return {name: round(count * scale) for name, count in tokens.most_common() if count}
