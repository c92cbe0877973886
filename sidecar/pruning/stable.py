"""The `stable` policy: results age by tokens and rounds, and go in rare batches that pay for the cache they break."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sidecar.dialects.interface import Edit
from sidecar.draft import Draft
from sidecar.history import rounds
from sidecar.history.items import Entry
from sidecar.history.outcomes import failure_of, instructs, job_started, verdict_of
from sidecar.history.tools import command_of, kind_of, only_looks, pointer, prints_a_file
from sidecar.pruning.excerpts import RESULTS, clip, excerpt, shrink
from sidecar.pruning.images import media_note

_STUB_TOKENS = 30
_WORTH_CLEARING = 100  # Tokens. A shorter result says more than its stub, for little more.
_LEAST_CAP = 200
_LONGEST_ENDING, _LONGEST_RECEIPT = 160, 2000  # Characters.


class _Candidate(NamedTuple):
    entry: Entry
    clear: bool
    gain: int


def cap_all(draft: Draft) -> None:
    """Shortens the huge results that were let in whole."""
    pinned = draft.history.pinned
    for entry in list(draft.history.entries):
        if entry.kind == "tool_result" and entry.is_intact and entry.id not in pinned:
            cap(draft, entry)


def cap(draft: Draft, entry: Entry) -> None:
    """Shortens a huge result. If no request has held it yet, no prefix breaks."""
    most = max(draft.share(draft.options.max_result_percent), _LEAST_CAP)
    if entry.tokens > most * sum(item.kind == "tool_result" for item in entry.items) and not _is_whole_read(
        draft, entry
    ):
        with draft.reducing("cap", f"one result may take {most:,} tokens", unsent=draft.is_unsent(entry)):
            shrink(draft, entry, most, RESULTS)


def _is_whole_read(draft: Draft, entry: Entry) -> bool:
    """Whether a result is a file that may stay whole. An agent edits what it reads, and cannot quote what was cut."""
    if entry.tokens > draft.share(draft.options.max_read_percent):
        return False
    exchanges = (each for one in rounds.newest_first(draft.history.entries, draft.spans) for each in one.exchanges)
    answered = (each for each in exchanges if each.answerer and each.answerer.id == entry.id)
    largest = max(answered, key=lambda each: len(entry.items[each.part].text), default=None)
    return largest is not None and _prints_a_file(draft, largest)


def _prints_a_file(draft: Draft, exchange: rounds.Exchange) -> bool:
    return prints_a_file(exchange.call, kind_of(exchange.call, draft.options.tool_kinds))


def spared(draft: Draft) -> set[int | None]:
    """Returns the ids that no policy prunes: pinned items, and results with the user's words, a skill or a job."""
    kept = set(draft.history.pinned)
    for each in rounds.exchanges(draft.history.entries, draft.spans):
        is_receipt = each.result and len(each.result.text) <= _LONGEST_RECEIPT and job_started(each.call, each.result)
        if each.answerer and (is_receipt or instructs(each, draft.options.tool_kinds)):
            kept.add(each.answerer.id)
    return kept


def prune(draft: Draft, *, is_free: bool = False) -> list[Entry]:
    """Prunes one batch, if it gains enough or no cache is lost. Returns the pruned entries as they were."""
    least_gain = 1 if is_free else draft.used * draft.options.prune_gain_percent / 100
    if draft.used <= draft.level(draft.options.prune_above_percent):
        return []
    batch = _candidates(draft, draft.share(draft.options.prune_keep_percent), least_gain)
    gain = sum(candidate.gain for candidate in batch)
    if not batch or gain < least_gain:
        return []
    reason = f"old tool results take {gain * 100 // draft.used}% of the request"
    return _carry_out(draft, batch, f"{reason}, and the provider's cache has expired" if is_free else reason)


def prune_beyond(draft: Draft, tail: int) -> list[Entry]:
    """Prunes what follows a model's summary, during a compaction. The cache breaks anyway, so any gain pays.

    The text of files is spared for the whole tail, since edits quote it. Other output is seldom read twice.
    """
    entries, options = draft.history.entries, draft.options
    exchanges = rounds.exchanges(entries, draft.spans)
    files = {each.answerer.id for each in exchanges if each.answerer and _prints_a_file(draft, each)}
    recent = sum(entry.tokens for entry in entries[max(len(entries) - options.keep_recent, 0) :])
    batch = [each for each in _candidates(draft, tail) if each.entry.id in files]
    batch += [each for each in _candidates(draft, min(tail, max(tail // 4, recent))) if each.entry.id not in files]
    return _carry_out(draft, batch, "they lie between the summary and the tail")


def _carry_out(draft: Draft, batch: list[_Candidate], reason: str) -> list[Entry]:
    tools: defaultdict[int, dict[int, str]] = defaultdict(dict)
    commands: defaultdict[int, set[int]] = defaultdict(set)
    for exchange in rounds.exchanges(draft.history.entries, draft.spans):
        if exchange.answerer and not exchange.answerer.items[exchange.part].verbatim:
            tools[exchange.answerer.id][exchange.part] = (call := exchange.call).name
            if kind_of(call, draft.options.tool_kinds) == "run" and not only_looks(command_of(call)):
                commands[exchange.answerer.id].add(exchange.part)
    with draft.reducing("prune", reason):
        for entry, clear, _ in batch:
            if clear:
                clear_results(draft, entry, tools[entry.id], commands[entry.id])
            else:
                keep, log = draft.options.prune_keep_chars, draft.log_to_quote
                edits = {
                    part: Edit(text=excerpt(entry.items[part].text, keep, entry.id, log=log))
                    for part in tools[entry.id]
                }
                draft.edit(entry, edits, "trimmed")
    return [candidate.entry for candidate in batch]


def clear_results(draft: Draft, entry: Entry, tools: dict[int, str], commands: Collection[int] = ()) -> None:
    """Replaces results with stubs. `tools` names the tool of each part to clear; `commands` keep how they ended."""
    edits = {}
    for part, tool in tools.items():
        item = entry.items[part]
        size = f"{entry.full_tokens:,} tokens" if len(entry.items) == 1 else f"{len(item.text):,} characters"
        outcome = "result" if (failure := failure_of(item)) is None else "failed; result"
        stub = f"[{clip(tool, 64)} {outcome} omitted ({size}); {pointer(entry.id, draft.log_to_quote)} has it.]"
        if part in commands and (ending := failure or verdict_of(item)):
            stub += f"\n{clip(ending, _LONGEST_ENDING)}"
        edits[part] = Edit(text=stub, evict={at: media_note(media, entry.id) for at, media in enumerate(item.media)})
    draft.edit(entry, edits, "cleared")


def _candidates(draft: Draft, protected: int, least_gain: float = 1) -> list[_Candidate]:
    """Picks long results past the protected stretch to trim, and past twice that all but short ones to clear."""
    options = draft.options
    worth_trimming = max(options.prune_trim_chars, 2 * options.prune_keep_chars)
    found, newer_tokens, newer_rounds, after_reply = [], 0, 0, False
    for entry in reversed(draft.history.entries):
        if newer_rounds < options.prune_keep_rounds:
            newer_rounds += after_reply and not entry.is_reply
            after_reply = entry.is_reply
        if (
            entry.tokens > _WORTH_CLEARING
            and any(item.kind == "tool_result" and not item.verbatim for item in entry.items)
            and newer_tokens >= protected
            and newer_rounds >= options.prune_keep_rounds
            and entry.form != "cleared"
        ):
            if newer_tokens >= 2 * protected:
                found.append(_Candidate(entry, True, entry.tokens - _STUB_TOKENS))
            elif entry.is_intact and (length := sum(len(item.text) for item in entry.items)) > worth_trimming:
                kept = entry.tokens * 2 * options.prune_keep_chars // length
                found.append(_Candidate(entry, False, entry.tokens - kept - _STUB_TOKENS))
        newer_tokens += entry.tokens
    if sum(candidate.gain for candidate in found) < least_gain:
        return []  # As on most steps, which need not read the calls.
    staying = spared(draft)
    return [candidate for candidate in found if candidate.entry.id not in staying]
