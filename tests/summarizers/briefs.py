"""Briefs made of a few lines of conversation."""

import msgspec
from msgspec import Raw

from sidecar.compaction.summary import OwnRequest, SummaryInput
from sidecar.dialects.interface import Request
from sidecar.history.items import Entry, Item
from sidecar.history.state import Frame
from sidecar_protocol.common import Model
from sidecar_protocol.compactions import Summary


def count(text):
    return (len(text) + 3) // 4


def raw(value):
    return Raw(msgspec.json.encode(value))


def entries(*items):
    """A string is the user's text. Ids count from 1."""
    items = [Item("user", each) if isinstance(each, str) else each for each in items]
    return tuple(
        Entry(number, raw({"role": item.kind, "content": item.text}), count(item.words), items=(item,))
        for number, item in enumerate(items, 1)
    )


def summary(text, first=1, last=1, **provenance):
    return Summary(
        id=1,
        level=1,
        summarizer="client",
        prompt_version="1",
        source_ids=((first, last),),
        time=0,
        text=text,
        tokens=count(text),
        **provenance,
    )


def brief(*items, window=32_000, reserve=0, **fields):
    defaults = {"kind": "single", "dialect": "openai-chat", "max_tokens": 500, "max_body_bytes": 50_000_000}
    model = Model(name="own-model", context_window=window, max_output_tokens=reserve)
    return SummaryInput(session_id="s", model=model, entries=entries(*items), **(defaults | fields))


def with_own_request(brief, system=None, tools=None, settings=None):
    def with_instruction(text):
        messages = [*(entry.raw for entry in brief.entries), raw({"role": "user", "content": text})]
        return Request(messages, None if system is None else raw(system))

    frame = Frame(raw(system), raw(tools), raw(settings))
    own = OwnRequest(with_instruction, frame, sum(entry.tokens for entry in brief.entries))
    return msgspec.structs.replace(brief, own_request=own)
