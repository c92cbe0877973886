"""Any log that `sidecar import` reads, as plain chat messages that every contender takes."""

import json
from contextlib import closing
from functools import cache
from typing import NamedTuple

from sidecar.dialects.registry import dialect_named
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.importers.reader import read


class Call(NamedTuple):
    id: str
    name: str
    arguments: str
    """A JSON object."""


class Message(NamedTuple):
    role: str
    text: str
    calls: tuple[Call, ...] = ()
    answers: str = ""
    """The id of the call, in a result."""

    def as_json(self):
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.calls
        ]
        optional = {"tool_calls": calls, "tool_call_id": self.answers}
        return {"role": self.role, "content": self.text} | {key: value for key, value in optional.items() if value}


def from_json(messages, dialect="openai-chat"):
    """Leaves out images, reasoning and the provider's own tools. A reply becomes one message."""
    plain = []
    for item in (item for message in messages for item in dialect_named(dialect).parse(message)):
        calls = tuple(Call(call.id, call.name, _as_object(call.arguments)) for call in item.calls)
        if item.kind == "tool_result":
            plain.append(Message("tool", item.text, answers=item.call_id))
        elif item.kind not in ("system", "user", "assistant") or not (item.text or calls):
            continue
        elif item.kind == "assistant" and plain and (last := plain[-1]).role == "assistant":
            plain[-1] = Message("assistant", f"{last.text}\n\n{item.text}".strip(), last.calls + calls)
        else:
            plain.append(Message(item.kind, item.text, calls))
    return plain


@cache
def _as_object(arguments):
    try:
        value = json.loads(arguments)
    except ValueError:
        value = arguments
    return json.dumps(value if isinstance(value, dict) else {"input": value}, ensure_ascii=False)


def read_log(path):
    """The whole history, without the summaries that its agent wrote. Raises `BadFile`."""
    with closing(Conversation()) as conversation, path.open("rb") as stream:
        read(stream, conversation)
        spooled = conversation.spool.after()
        kept = (each.message for each in spooled if not (each.info and each.info.synthetic == injected.SUMMARY))
        return _results_first(from_json((json.loads(bytes(raw)) for raw in kept), conversation.dialect))


def _results_first(messages):
    """Puts each result straight after its call, as providers demand. A call that has none stays unanswered."""
    groups, waiting = [], {}
    for message in messages:
        if message.role != "tool":
            groups.append([message])
            waiting |= {call.id: groups[-1] for call in message.calls}
        elif message.answers in waiting:
            waiting.pop(message.answers).append(message)
    return [message for group in groups for message in group]


def steps(messages):
    """Yields each reply with the messages since the request before, which start with the reply to that."""
    start = 0
    for at, message in enumerate(messages):
        if message.role == "assistant" and at and messages[at - 1].role != "assistant":
            yield messages[start:at], message
            start = at
