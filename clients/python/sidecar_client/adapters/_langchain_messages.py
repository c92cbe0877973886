"""LangChain's messages as `openai-chat`, and back. One that the daemon leaves alone comes back as the same object."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, convert_to_openai_messages

from sidecar_client._json import plain

Json = dict[str, Any]

_SAID_ELSEWHERE = ("text", "tool_use", "tool_call", "function_call")
"""Blocks of a reply that its `text` and `tool_calls` hold. The others travel whole or leave, as reasoning does."""


class Translation:
    def __init__(self, originals: Sequence[BaseMessage]) -> None:
        self._pairs = [(chat, original) for original in originals for chat in plain(_as_chat(original))]
        self.messages: list[Json] = [chat for chat, _ in self._pairs]
        self._by_call = {_call_of(chat): original for chat, original in self._pairs if _call_of(chat)}

    def back(self, messages: Sequence[Json]) -> list[BaseMessage]:
        unchanged: defaultdict[bytes, list[BaseMessage]] = defaultdict(list)
        for chat, original in self._pairs:
            unchanged[_key(chat)].append(original)
        result: list[BaseMessage] = []
        for chat in reversed(messages):  # Of messages that read alike, the newest are those that are left.
            alike = unchanged.get(_key(chat))
            result.append(alike.pop() if alike else self._rebuilt(chat))
        return result[::-1]

    def _rebuilt(self, chat: Json) -> BaseMessage:
        """A changed call or result keeps what the provider's package has put on it, such as a signature."""
        [message] = convert_to_messages([{name: each for name, each in chat.items() if name != "thinking_blocks"}])
        if blocks := chat.get("thinking_blocks"):
            message.content = [*blocks, *([{"type": "text", "text": message.text}] if message.text else [])]
        if original := self._by_call.get(_call_of(chat)):
            changed = {name: getattr(message, name) for name in ("content", "tool_calls") if hasattr(message, name)}
            return original.model_copy(update=changed)
        return message


def _as_chat(message: BaseMessage) -> list[Json]:
    if not isinstance(message, AIMessage):
        return list(convert_to_openai_messages([message]))
    chat: Json = {"role": "assistant", "content": str(message.text)}
    if message.tool_calls:
        chat["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["args"], ensure_ascii=False)},
            }
            for call in message.tool_calls
        ]
    if blocks := [
        each for each in message.content if isinstance(each, dict) and each.get("type") not in _SAID_ELSEWHERE
    ]:
        chat["thinking_blocks"] = blocks
    return [chat]


def _call_of(chat: Json) -> tuple[str, str] | None:
    call_id = chat["tool_calls"][0]["id"] if chat.get("tool_calls") else chat.get("tool_call_id")
    return (chat["role"], call_id) if call_id else None


def _key(chat: Json) -> bytes:
    return msgspec.json.encode(chat, order="sorted")
