"""Reads a provider's reply as it passes, streamed or whole, in any dialect."""

import re
from contextlib import suppress
from typing import Any, Literal

import msgspec

_LINE_END = re.compile(rb"\r\n?|\n")
_MOST_PENDING_BYTES = 32_000_000
_MOST_KEPT_CHARS = 1_000_000
_BEFORE_CONTENT = ("ping", "keepalive", "message_start", "response.created", "response.queued", "response.in_progress")
_ENDINGS: dict[str, Literal["stop", "length"]] = {
    **dict.fromkeys(("stop", "end_turn", "completed", "STOP"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
    "MAX_TOKENS": "length",
}


class Reply:
    """What has been read so far. `calls` runs the names and the arguments of the tool calls together."""

    def __init__(self) -> None:
        self.usage: dict[str, Any] = {}
        self.error: Any = None
        self.has_content = False
        self.call_ids: set[str] = set()
        self.text = self.calls = self._ending = ""
        # Some servers name no type for a stream, so the first byte decides.
        self._is_stream: bool | None = None
        self._pending = bytearray()

    @property
    def stop_reason(self) -> Literal["stop", "length", "other"]:
        return "other" if self.calls else _ENDINGS.get(self._ending, "other")

    def feed(self, data: bytes) -> None:
        """Never raises: a reply that cannot be read still belongs to the agent."""
        self._pending += data
        if self._is_stream is None and (start := data.lstrip()):
            self._is_stream = not start.startswith((b"{", b"["))
        if self._pending.startswith(b"["):  # Without `alt=sse`, Gemini streams one JSON array.
            self.has_content = self.has_content or b'"candidates"' in self._pending
        if self._is_stream and _LINE_END.search(data):
            *lines, self._pending[:] = _LINE_END.split(self._pending)
            for line in lines:
                if line.startswith(b"data:"):
                    self._read(line[5:])
        if len(self._pending) > _MOST_PENDING_BYTES:
            self.has_content = True
            self._pending.clear()

    def end(self) -> None:
        if self._is_stream:
            self._read(self._pending.removeprefix(b"data:"))
        else:
            self._read(self._pending)
        self._pending.clear()

    def _read(self, data: bytes | bytearray) -> None:
        """A reply in a shape that we do not know teaches nothing."""
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError, AttributeError, TypeError):
            value = msgspec.json.decode(data)
            for event in value if isinstance(value, list) else [value]:
                self._read_event(event)

    def _read_event(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        whole = event.get("message" if kind == "message_start" else "response") or event
        if kind == "error" or whole.get("error"):
            self.error = event if kind == "error" else {"error": whole["error"]}
            return
        usage = whole.get("usage") or whole.get("usageMetadata") or {}
        self.usage |= {name: value for name, value in usage.items() if value}
        if "choices" in event:
            self._read_chat(event["choices"])
        elif "candidates" in event:
            self._read_gemini(event["candidates"])
        else:
            self.has_content |= kind not in _BEFORE_CONTENT
            self._read_anthropic(event)
            self._read_responses(event, whole)

    def _read_gemini(self, candidates: list[Any]) -> None:
        self.has_content = True
        for candidate in candidates[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                call = part.get("functionCall") or {}
                text = None if part.get("thought") else part.get("text")
                self._add(text=text, call=[call.get("name"), call.get("args")])
            self._add(ending=candidate.get("finishReason"))

    def _read_chat(self, choices: list[Any]) -> None:
        for choice in choices[:1]:
            message = choice.get("delta") or choice.get("message") or {}
            self.has_content |= any(value for name, value in message.items() if name != "role")
            self._add(text=message.get("content"), ending=choice.get("finish_reason"))
            for call in message.get("tool_calls") or ():
                self._note_call(call.get("id"))
                body = call.get("function") or call.get("custom") or {}
                self._add(call=[body.get("name"), body.get("arguments") or body.get("input")])

    def _read_anthropic(self, event: dict[str, Any]) -> None:
        delta = event["delta"] if isinstance(event.get("delta"), dict) else {}
        for block in event.get("content") or [event.get("content_block") or delta]:
            self._note_call(block.get("id"))
            self._add(text=block.get("text"), call=[block.get("name"), block.get("input") or block.get("partial_json")])
        self._add(ending=event.get("stop_reason") or delta.get("stop_reason"))

    def _read_responses(self, event: dict[str, Any], whole: dict[str, Any]) -> None:
        items = [event["item"]] if event.get("type") == "response.output_item.done" else []
        for item in items if items or self.text or self.calls else whole.get("output") or ():
            if item.get("type") == "message":
                self._add(text="".join(part.get("text") or "" for part in item.get("content") or ()))
            elif "call_id" in item:
                self._note_call(item["call_id"])
                self._add(call=[item.get("name") or item.get("type"), item.get("arguments") or item.get("input")])
        self._add(ending=(whole.get("incomplete_details") or {}).get("reason") or whole.get("status"))

    def _note_call(self, call_id: object) -> None:
        if call_id and isinstance(call_id, str):
            self.call_ids.add(call_id)

    def _add(self, *, text: Any = None, call: list[Any] | None = None, ending: Any = None) -> None:
        if len(self.text) + len(self.calls) < _MOST_KEPT_CHARS:
            self.text += text if isinstance(text, str) else ""
            self.calls += "".join(map(_as_text, call or ()))
        self._ending = _as_text(ending) or self._ending


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
