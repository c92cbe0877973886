"""Invariants 3 to 7 of the design, as checks of one change and of one request."""

import json
import re
from collections import Counter

from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.pruning.classic import CLEARED
from sidecar.pruning.images import body_limit
from tests.machine.reference import request_tokens, tokens_of
from tests.support import checkers
from tests.support.checkers.blocks import flattened

REMINDER = "Mind the time."


def check_totals(history):
    entries = history.messages
    items = [item for entry in entries for item in entry.items]
    server = [item for item in items if item.kind == "backend_tool_call"]
    assert len({entry.id for entry in entries}) == len(entries)
    assert history.tokens == sum(entry.tokens for entry in entries)
    assert history.size == sum(len(entry.raw) for entry in entries)
    assert history.images == sum(media.kind == "image" for item in items for media in item.media)
    results = sum(item.kind == "tool_result" for item in items)
    assert history.open_calls == sum(len(entry.calls) for entry in entries) - results >= 0
    assert history.open_server_calls == sum(len(item.calls) - (item.call_id is not None) for item in server) >= 0


def check_reductions_are_logged(before, after, events):
    """Whatever a change takes out of the history, or alters in it, is among the sources of one of its records."""
    if any(isinstance(event, ev.Rewound) for event in events):
        return
    records = [event.record if isinstance(event, ev.Compacted) else event for event in events]
    records = [record for record in records if hasattr(record, "source_ids")]
    assert all(record.strategy and record.reason and record.before >= 0 <= record.after for record in records)
    logged = {each for record in records for each in ranges.ids(record.source_ids)}
    was = {entry.id: entry.raw for entry in before.messages if entry.id > 0}
    was |= {event.id: event.message for event in events if isinstance(event, ev.Appended)}
    now = {entry.id: entry.raw for entry in after.messages}
    assert {item_id for item_id, raw in was.items() if now.get(item_id) != raw} <= logged


def check_nothing_vanishes(history, conversation, request, reduced):
    """`reduced` holds every id that a logged reduction names."""
    assert list(ranges.ids(history.branch)) == [said.id for said in conversation.said]
    present = {entry.id: entry for entry in history.messages}
    summarized = Counter(each for summary in history.summaries for each in ranges.ids(summary.source_ids))
    assert set(summarized) <= {said.id for said in conversation.said}
    assert {int(each) for each in re.findall(r"saw(\d+)", request.text)} <= {said.id for said in conversation.said}
    for said in conversation.said:
        entry = present.get(said.id)
        assert summarized[said.id] + bool(entry) <= 1
        if entry is None:
            assert summarized[said.id] or said.id in reduced
            continue
        assert said.id not in conversation.dropped
        message = json.loads(bytes(entry.raw))
        if entry.form == "original":
            assert message == said.message
        elif entry.form in ("trimmed", "cleared") and not entry.steer and not _lost_parts(entry, said):
            assert re.search(rf"item {said.id}\b|{CLEARED[1:-1]}", str(message))
        for label in re.findall(r"\b(?:text|vendor)\d+x", str(message)):
            assert label in request.text or _may_lose_fields(label, entry), label
        if entry.form != "notice":
            assert message.get("x_vendor") == said.message.get("x_vendor")


def _lost_parts(entry, said):
    """The part that was trimmed may since have left with its call."""
    blocks = said.message.get("content", said.message.get("parts"))
    return entry.kind == "tool_result" and isinstance(blocks, list) and len(entry.items) < len(blocks)


def _may_lose_fields(label, entry):
    """A field of the whole message has no place where that is joined with another, or moved into `system`."""
    return label.startswith("vendor") and label == json.loads(bytes(entry.raw)).get("x_vendor")


def check_holds_what_matters(conversation, request):
    steers = [said for said in conversation.steers if said.id not in conversation.excused]
    opening = [
        said for said in conversation.of_role("system") if not conversation.said[: conversation.said.index(said)]
    ]
    words = [
        said.words
        for said in (*filter(None, [conversation.task]), *steers, *opening, *conversation.of_role("declaration"))
    ]
    for text in (*words, *(text for _, text in conversation.pins)):
        assert json.dumps(text, ensure_ascii=False)[1:-1] in request.text, text[:40]


def check_fits(draft, request, tools):
    assert request_tokens(request.messages, request.system, tools) <= request.stats.estimate <= draft.capacity
    assert request.usage.used <= draft.session.budget
    assert request.stats.size <= body_limit(draft)


def check_extends(dialect, before, after, *, keeps_reminders):
    """Up to the first item of a reported rewrite, `after` starts as `before` does."""
    if after.rewrite is None:
        assert checkers.unmarked(checkers.blocks.listed(before.system)) == checkers.unmarked(
            checkers.blocks.listed(after.system)
        )
    earlier, later = flattened(dialect, before.messages), flattened(dialect, after.messages)
    if before.stats.reminder and not keeps_reminders:
        earlier.pop()
        earlier = earlier[:-1] if earlier and "Noted." in str(earlier[-1]) else earlier
    same = next((at for at, pair in enumerate(earlier) if later[at : at + 1] != [pair]), len(earlier))
    assert after.rewrite or same == len(earlier), earlier[same]
    return earlier[same:]


# By the text that marks an image. Gemini 3 charges the same for any size.
_IMAGE_TOKENS = {"base64": 300, "inlineData": 1120}


def unshrinkable_tokens(conversation, frame_tokens):
    """A generous count of what no reduction may touch, with the labels and bridges around it."""
    fixed = [*conversation.turns[-1:], *conversation.of_role("system", "declaration")]
    if conversation.task is None:
        fixed += conversation.of_role("task")
    images = sum(str(said.message).count(mark) * cost for said in fixed for mark, cost in _IMAGE_TOKENS.items())
    pins = sum(tokens_of(text) + 10 for _, text in conversation.pins) + 80 * bool(conversation.pins)
    pinned = {item_id for item_id, _ in conversation.pins}
    pins += sum(tokens_of(json.dumps(said.message)) for said in conversation.said if said.id in pinned)
    return frame_tokens + sum(request_tokens([said.message]) + 60 for said in fixed) + images + pins + 40
