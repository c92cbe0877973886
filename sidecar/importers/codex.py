"""Codex's rollout. The history is its `response_item`s; the events repeat them."""

from typing import Any

from sidecar.dialects.interface import Json
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import (
    INJECTED,
    STEER,
    fields,
    label,
    natural,
    required,
    summary_text,
    synthetic,
    text_of,
    wrapper_reason,
)
from sidecar_protocol.common import MessageInfo

_NOT_HISTORY = ("ghost_snapshot", "compaction", "compaction_summary", "other")
_TURN_EDGES = ("task_started", "task_complete", "turn_aborted")


class Codex:
    name = "codex"

    @staticmethod
    def recognises(record: Json) -> bool:
        if "type" in record:
            return "payload" in record
        return {"id", "timestamp", "instructions"} <= record.keys()  # The header of the first releases.

    def __init__(self, into: Conversation) -> None:
        into.require("openai-responses")
        self._into = into
        self._has_header = self._has_replied = self._in_task = self._is_working = False

    def read(self, record: Json) -> None:
        into, kind, payload = self._into, record.get("type"), fields(record.get("payload"))
        if kind == "response_item":
            self._item(required(record, "payload"))
        elif "payload" not in record and ("role" in record or "call_id" in record or kind == "reasoning"):
            self._item(record)  # The first releases wrote items bare.
        elif kind == "session_meta" and not self._has_header:  # A second one is that of a fork's parent.
            self._header(payload)
        elif kind == "compacted" and (summary := text_of(payload.get("message"))):
            into.add(_message("user", summary_text(summary)), synthetic(injected.SUMMARY))
        else:
            self._observe(kind, payload)
            into.skip(kind)

    def _header(self, payload: Json) -> None:
        self._has_header = True
        self._into.workspace = label(payload.get("cwd"))
        instructions = payload.get("base_instructions")
        if text := text_of(fields(instructions).get("text", instructions)):
            self._into.add(_message("system", text))
        else:
            self._into.skip("session_meta")

    def _observe(self, kind: Any, payload: Json) -> None:
        into = self._into
        if kind == "turn_context":
            into.model = label(payload.get("model")) or into.model
        elif kind == "compacted":
            into.has_just_compacted = True
        elif kind == "event_msg":
            into.window = natural((fields(payload.get("info")) or payload).get("model_context_window")) or into.window
            if payload.get("type") in _TURN_EDGES:
                self._in_task, self._is_working = payload["type"] == "task_started", False

    def _item(self, item: Json) -> None:
        kind, role = item.get("type"), item.get("role")
        if kind in _NOT_HISTORY:
            self._into.skip(kind)
        elif kind == "reasoning" and not any(item.get(key) for key in ("summary", "content", "encrypted_content")):
            self._into.skip("empty reasoning")
        elif role in ("user", "developer", "system"):
            self._into.add(item, self._mark(role, item.get("content")))
        else:
            self._has_replied, self._is_working = True, self._in_task and "call_id" in item
            self._into.add(item)

    def _mark(self, role: str, content: Any) -> MessageInfo | None:
        if role != "user":
            # Codex sends these again as its settings change. Kept for good, they would come to fill the window.
            return synthetic(injected.REMINDER if self._has_replied else injected.INSTRUCTIONS)
        if text_of(content).startswith("<skill>"):
            return synthetic(INJECTED)
        return STEER if self._is_working and not wrapper_reason(content) else None


def _message(role: str, text: str) -> Json:
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
