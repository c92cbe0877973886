"""Gemini CLI's chat log. A record is written again whenever it grows, and later records rewind or patch the list."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

from sidecar.dialects.interface import Json
from sidecar.history import injected, ranges
from sidecar.importers.conversation import Conversation
from sidecar.importers.held import Held
from sidecar.importers.records import BadRecord, fields, label, moment, objects, reported, synthetic, text_of
from sidecar_protocol.common import Restart

_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
"""What Gemini CLI has the model answer to a summary."""
_OPENERS = {"<session_context>": injected.INSTRUCTIONS, "<hook_context>": injected.REMINDER}


class GeminiCli:
    name = "gemini-cli"

    @staticmethod
    def recognises(record: Json) -> bool:
        is_message = record.get("type") in ("user", "gemini") and {"id", "timestamp", "content"} <= record.keys()
        return {"sessionId", "projectHash"} <= record.keys() or (is_message and "role" not in record)

    def __init__(self, into: Conversation) -> None:
        into.require("gemini")
        into.workspace = project_root(into.path) if into.path else None
        self._into = into
        self._positions: dict[str, int] = {}
        """Of the messages that the agent holds, by their ids, oldest first."""
        self._held = Held(into)

    def read(self, record: Json) -> None:
        into, spool = self._into, self._into.spool
        changed, removed = fields(record.get("$set")), fields(record.get("$patch")).get("removeIds")
        into.title = label((changed or record).get("summary")) or into.title
        if "$rewindTo" in record:
            if node := spool.node_named(record["$rewindTo"]):
                spool.enter_node(None, spool.parent_of(node))
                for name in [name for name in self._positions if (spool.node_named(name) or 0) >= node]:
                    del self._positions[name]
        elif isinstance(removed, list):
            self._remove(set(filter(None, map(label, removed))))
        elif messages := objects(changed.get("messages")):
            for message in messages:
                into.time = moment(message.get("timestamp"))
                if label(message.get("id")) not in self._positions:
                    self._message(message)
            self._remove(self._positions.keys() - {label(message.get("id")) for message in messages})
        elif "id" in record:
            self._message(record)
        else:
            into.skip("bookkeeping")

    def _message(self, record: Json) -> None:
        into, name, kind = self._into, label(record.get("id")) or "", record.get("type")
        if kind not in ("user", "gemini"):
            into.skip(kind)
            return
        if name not in self._positions:
            into.spool.enter_node(name)
        parts = _parts(record.get("content"))
        if kind == "gemini":
            self._reply(name, record, parts)
        elif name not in self._positions and (parts := self._without_repeats(parts)):
            reason = next((why for tag, why in _OPENERS.items() if text_of(parts).startswith(tag)), None)
            self._positions[name] = into.add({"role": "user", "parts": parts}, synthetic(reason) if reason else None)

    def _reply(self, name: str, record: Json, parts: list[Json]) -> None:
        into, calls, tokens = self._into, objects(record.get("toolCalls")), fields(record.get("tokens"))
        if not any("functionCall" in part or part.get("thought") for part in parts):
            parts = [*map(_thought, objects(record.get("thoughts"))), *parts]
            parts += [{"functionCall": {key: call.get(key) for key in ("id", "name", "args")}} for call in calls]
        if not parts:
            return
        if name in self._positions:
            into.replace(self._positions[name], {"role": "model", "parts": parts})
        else:
            self._positions[name] = into.add({"role": "model", "parts": parts})
        into.model = label(record.get("model")) or into.model
        counts = tokens.get("input"), tokens.get("cached"), 0, tokens.get("output"), tokens.get("thoughts")
        into.report(self._positions[name], reported(into.model, *counts))
        for call in calls:
            results = _parts(call.get("result"))
            if results and "functionResponse" not in results[0]:
                response = {"id": call.get("id"), "name": call.get("name"), "response": {"output": text_of(results)}}
                results = [{"functionResponse": response}]
            if results := self._without_repeats(results):
                into.add({"role": "user", "parts": results})

    def _without_repeats(self, parts: list[Json]) -> list[Json]:
        """A result is logged with its call, and again as a message. What comes with a repeated one is a repeat too."""
        ids = [label(fields(part.get("functionResponse")).get("id")) for part in parts]
        repeats = [bool(each and self._into.spool.is_repeat(each)) for each in ids]
        if any(ids) and all(is_repeat for each, is_repeat in zip(ids, repeats, strict=True) if each):
            return []
        return [part for part, is_repeat in zip(parts, repeats, strict=True) if not is_repeat]

    def _remove(self, names: set[str]) -> None:
        """A compaction writes its whole new history and then removes the old. Other removals only tidy the log."""
        spool = self._into.spool
        newer = list(takewhile(lambda name: name not in names, reversed(self._positions)))
        is_any = len(newer) < len(self._positions)
        self._positions = {name: position for name, position in self._positions.items() if name not in names}
        if not (is_any and newer):
            return
        start = min(self._positions[name] for name in newer) - 1
        history = [msgspec.json.decode(each.message) for each in spool.after(start)]
        texts = [text_of(message["parts"]) for message in history]
        if _ACKNOWLEDGEMENT not in texts[1:]:
            return
        summary = history.pop(texts.index(_ACKNOWLEDGEMENT, 1) - 1)
        spool.clear(after=start)
        self._held.replace(summary, history, Restart(ranges.of(self._positions.values())))


def project_root(log: Path) -> str | None:
    """The log does not name its workspace. A file in the project's folder does."""
    with suppress(OSError, UnicodeError):
        return label((log.absolute().parent.parent / ".project_root").read_text(encoding="utf-8").strip())
    return None


def _thought(logged: Json) -> Json:
    return {"text": f"{text_of(logged.get('subject'))}\n{text_of(logged.get('description'))}".strip(), "thought": True}


def _parts(content: Any) -> list[Json]:
    """Content may be a text, a part, or a list of either."""
    listed = content if isinstance(content, list) else [content]
    if not all(isinstance(each, str | dict | None) for each in listed):
        raise BadRecord("the record's content must be text or parts")
    return [{"text": each} if isinstance(each, str) else each for each in listed if each]
