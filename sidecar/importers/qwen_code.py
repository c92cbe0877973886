"""Qwen Code's chat log: a tree of records, whose messages are in Gemini's form whatever the provider."""

from typing import Any

from sidecar.dialects.interface import Json
from sidecar.importers.conversation import Conversation
from sidecar.importers.held import Held
from sidecar.importers.records import INJECTED, STEER, fields, label, natural, objects, reported, required, synthetic
from sidecar_protocol.common import MessageInfo, Restart

_MESSAGES = ("user", "assistant", "tool_result")


class QwenCode:
    name = "qwen-code"

    @staticmethod
    def recognises(record: Json) -> bool:
        return "uuid" in record and ("parts" in fields(record.get("message")) or "systemPayload" in record)

    def __init__(self, into: Conversation) -> None:
        into.require("gemini")
        self._into = into
        self._held = Held(into)

    def read(self, record: Json) -> None:
        into, kind, subtype = self._into, record.get("type"), record.get("subtype")
        about, name = fields(record.get("systemPayload")), label(record.get("uuid"))
        into.workspace = into.workspace or label(record.get("cwd"))
        into.title = label(about.get("customTitle")) or into.title
        is_root = record.get("parentUuid", "") is None
        parent = 0 if is_root else into.spool.node_named(record.get("parentUuid"))
        # Only a rewind moves the conversation. Other records can name a parent that is no longer the last.
        into.spool.enter_node(name, parent if subtype == "rewind" or (kind == "user" and not is_root) else None)
        if kind in _MESSAGES and subtype != "realtime_message":
            self._message(record, required(record, "message"))
        elif subtype == "chat_compression" and (history := objects(about.get("compressedHistory"))):
            self._compacted(history, fields(about.get("info")))
        else:
            into.skip(subtype or kind)

    def _message(self, record: Json, message: Json) -> None:
        into, usage = self._into, fields(record.get("usageMetadata"))
        into.model = label(record.get("model")) or into.model
        into.window = natural(record.get("contextWindowSize")) or into.window
        if not message.get("parts"):
            into.skip("empty reply")
            return
        position = into.add(message, _mark(record.get("subtype")) if record["type"] == "user" else None)
        counts = usage.get("promptTokenCount"), usage.get("cachedContentTokenCount"), 0
        into.report(position, reported(into.model, *counts, usage.get("candidatesTokenCount")))

    def _compacted(self, history: list[Json], about: Json) -> None:
        restart = Restart(
            tokens=natural(about.get("originalTokenCount")), manual=about.get("triggerReason") == "manual"
        )
        self._held.replace(history[0], history[1:], restart)


def _mark(subtype: Any) -> MessageInfo | None:
    return STEER if subtype == "mid_turn_user_message" else synthetic(INJECTED) if subtype else None
