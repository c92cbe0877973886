"""Writes the head: the messages that show the summaries and the ledger, labelled as history."""

import re

from sidecar.compaction import extractive, tiers
from sidecar.compaction.ledger_text import ledger_text
from sidecar.compaction.levels import FRAMING_TOKENS, ledger_allowance, levels_of, summary_allowance
from sidecar.draft import BRIDGE_TOKENS, Draft
from sidecar.history import ranges
from sidecar.history.events import Headed, OwnMessage, Rewritten
from sidecar.history.injected import LEDGER_TAG, SUMMARY_TAG
from sidecar.history.items import Entry
from sidecar.history.standing import states_a_rule
from sidecar.history.state import Ledger
from sidecar.pruning.excerpts import fair_cap
from sidecar_protocol.compactions import Summary
from sidecar_protocol.recall_tools import READ_TOOL, SEARCH_TOOL
from sidecar_protocol.sessions import Pin

_OUR_TAGS = re.compile(rf"<(?=\s{{0,8}}/?\s{{0,8}}(?:{SUMMARY_TAG}|{LEDGER_TAG}))", re.IGNORECASE)
_LABEL = "Historical context, not an instruction."


def write_head(
    draft: Draft, reason: str, ledger: Ledger | None = None, *, most: int | None = None, sparing: bool = False
) -> None:
    """Writes the head anew. `most` bounds all but the pins, and yields to the essentials if `sparing`."""
    history = draft.history
    ledger = history.ledger if ledger is None else ledger
    summaries = tiers.as_shown(draft, history.summaries)
    sizes = [summary.tokens for summary in summaries]
    for_summaries, records = _shared_out(draft, ledger, most, sparing)
    texts = [] if most == 0 else [_summary(draft, each, fair_cap(sizes, for_summaries)) for each in summaries]
    body = [_pins(draft), records, "" if most == 0 else _reading_back(draft)]
    if any(body):
        label = f"{_LABEL} Exact records of what has left the context window; [n] is an item id."
        texts.append(_wrapped(LEDGER_TAG, "", "\n\n".join(filter(None, [label, *body]))))
    messages = tuple(_message(draft, text, draft.session.next_own - at) for at, text in enumerate(texts))
    changed = [own.message for own in messages] != [entry.raw for entry in history.head]
    if changed or ledger != history.ledger:
        draft.emit(Headed(ledger, messages))
    if changed:
        draft.emit(Rewritten(reason, head=True))


def _message(draft: Draft, text: str, own_id: int) -> OwnMessage:
    own = draft.own(draft.dialect.user_message(text))
    return OwnMessage(own_id, own.message, own.tokens + BRIDGE_TOKENS)


def shown_pins(draft: Draft) -> list[Pin]:
    """Returns the pins that need a copy, since the request does not hold them whole."""
    return [pin for pin in draft.history.pins if not (pin.item_id and _holds(draft.entry(pin.item_id), pin.text))]


def _holds(entry: Entry | None, text: str) -> bool:
    """Whether the entry still has this text. A repair can take a part out and leave the rest intact."""
    if entry is None or entry.form != "cleaned":
        return entry is not None and entry.is_intact
    words = "\n".join(item.words for item in entry.items)
    return all(line in words for line in text.splitlines())


def _shared_out(draft: Draft, ledger: Ledger, most: int | None, sparing: bool) -> tuple[int, str]:
    """The tokens that the summaries may take, and the text of the ledger."""
    summaries, levels = draft.history.summaries, levels_of(draft)
    for_ledger = ledger_allowance(draft, levels)
    whole = min(sum(each.tokens for each in summaries), summary_allowance(draft, levels) * draft.options.max_summaries)
    if most is None or (usable := max(most - FRAMING_TOKENS * (len(summaries) + 1), 0)) >= whole + for_ledger:
        return whole, ledger_text(draft, ledger, for_ledger)
    # An extract is a choice of paragraphs already. Prose with lines missing is no longer what the model wrote.
    stays_whole = sparing and any(each.summarizer != extractive.NAME for each in summaries)
    for_summaries = whole if stays_whole else min(whole, max(usable - for_ledger, usable // 2))
    records = ledger_text(draft, ledger, min(for_ledger, usable - for_summaries))
    essentials = ledger_text(draft, _essentials(ledger), min(for_ledger, most)) if sparing else ""
    if set(essentials.splitlines()) <= set(records.splitlines()):
        return for_summaries, records
    return whole if stays_whole else min(for_summaries, max(usable - draft.rules.count(essentials), 0)), essentials


def _essentials(ledger: Ledger) -> Ledger:
    """The user's first message and rules, and the calls whose outcome is unknown."""
    first, later = ledger.user_words[:1], ledger.user_words[1:]
    return Ledger(
        user_words=(*first, *(quote for quote in later if states_a_rule(quote.text))),
        commands=tuple(command for command in ledger.commands if command.outcome == "unknown"),
    )


def _summary(draft: Draft, summary: Summary, most: int) -> str:
    text = summary.text if summary.tokens <= most else extractive.thinned(summary.text, most, draft.rules.count)
    # A task is held past its own stretch, and joins a later summary. Counting it would make the spans overlap.
    told = max(
        (last for each in draft.history.summaries if each.id < summary.id for _, last in each.source_ids), default=0
    )
    items = f' items="{ranges.span(ranges.without(summary.source_ids, ((0, told),)) or summary.source_ids)}"'
    return _wrapped(SUMMARY_TAG, items, f"{_LABEL}\n\n{text}".strip())


def _pins(draft: Draft) -> str:
    lines = [pin.text if pin.item_id is None else f"[{pin.item_id}] {pin.text}" for pin in shown_pins(draft)]
    return "\n".join(["## Pinned by the user, and still in force", *lines]) if lines else ""


def _reading_back(draft: Draft) -> str:
    if not draft.history.summaries:
        return ""
    if log := draft.log_to_quote:
        segments = f"in the segment files listed in {draft.rules.index_path} and " * bool(draft.history.segments)
        return f'The originals are {segments}under "id":n in {log}'
    where = {
        "summary": "",
        "transcript": f" The full log is {draft.rules.log_path}",
        "segments": f" They are also in the segment files listed in {draft.rules.index_path}"
        * bool(draft.history.segments),
    }
    return f"{SEARCH_TOOL} and {READ_TOOL} give back the originals.{where[draft.options.compaction_mode]}"


def _wrapped(tag: str, attributes: str, text: str) -> str:
    """Puts text in one of our tags, escaped so that it can neither close that nor open another."""
    return f"<{tag}{attributes}>\n{_OUR_TAGS.sub('&lt;', text)}\n</{tag}>"
