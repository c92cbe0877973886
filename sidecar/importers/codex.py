"""Codex's rollout. The history is its `response_item`s; the events repeat them."""

import re
from pathlib import Path
from typing import Any

from sidecar.dialects.interface import Json
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.importers.cursor import records_of
from sidecar.importers.held import Held
from sidecar.importers.records import (
    INJECTED,
    STEER,
    BadFile,
    BadRecord,
    fields,
    label,
    moment,
    natural,
    objects,
    reported,
    required,
    summary_text,
    synthetic,
    text_of,
    wrapper_reason,
)
from sidecar_protocol.common import MessageInfo, Restart

_SEALED_SUMMARIES = ("compaction", "compaction_summary")
_NOT_HISTORY = ("ghost_snapshot", "other", *_SEALED_SUMMARIES)
_USAGE = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
_FOLDERS = ("sessions", "archived_sessions")
_MOST_BASES = 100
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
        self._base_instructions = ""
        self._uncounted_reply: int | None = None
        self._before_prompts: list[int] = []
        self._held = Held(into)
        self._bases: set[str] = set()

    def read(self, record: Json) -> None:
        into, kind, payload = self._into, record.get("type"), fields(record.get("payload"))
        if kind == "response_item":
            self._item(required(record, "payload"))
        elif "payload" not in record and ("role" in record or "call_id" in record or kind == "reasoning"):
            self._item(record)  # The first releases wrote items bare.
        elif kind == "session_meta":
            self._header(payload)
        elif kind == "compacted":
            self._compacted(payload)
        else:
            self._observe(kind, payload)
            into.skip(kind)

    def _header(self, payload: Json) -> None:
        """A second header is that of a fork's parent."""
        instructions = payload.get("base_instructions")
        if not self._has_header:
            self._into.workspace = label(payload.get("cwd"))
        if not self._has_header and (text := text_of(fields(instructions).get("text", instructions))):
            self._base_instructions = text
            self._into.add(_message("system", text))
        else:
            self._into.skip("session_meta")
        self._has_header = True
        if base := fields(payload.get("history_base")):
            self._read_base(label(base.get("thread_id")) or "", natural(base.get("end_ordinal_exclusive")) or 0)

    def _read_base(self, thread: str, end: int) -> None:
        """Reads the start of another rollout, which a fork refers to and does not copy."""
        into, is_new = self._into, thread not in self._bases and len(self._bases) < _MOST_BASES
        self._bases.add(thread)
        if not (is_new and (path := _rollout_near(into.path, thread))):
            into.warnings.append("it continues another Codex log that was not found, so its first turns are missing")
            return
        try:
            for index, record in enumerate(records_of(path)):
                if (natural(record.get("ordinal")) or index) >= end:
                    break
                into.time = moment(record.get("timestamp"))
                self.read(record)
        except (BadFile, BadRecord, OSError):
            into.warnings.append(f"it continues {label(path.name)}, which cannot be read, so some turns are missing")

    def _compacted(self, payload: Json) -> None:
        text, items = text_of(payload.get("message")), objects(payload.get("replacement_history"))
        sealed = next((item for item in items if item.get("type") in _SEALED_SUMMARIES), None)
        others = [item for item in items if item is not sealed and not (text and text in text_of(item.get("content")))]
        self._held.replace(_message("user", summary_text(text)) if text else sealed, others, Restart())
        self._uncounted_reply, self._has_replied = None, False

    def _observe(self, kind: Any, payload: Json) -> None:
        into, event = self._into, payload.get("type") if kind == "event_msg" else None
        if kind == "turn_context":
            into.model = label(payload.get("model")) or into.model
        elif kind == "token_usage_record":
            self._count(fields(payload.get("usage")))
        elif event:
            about = fields(payload.get("info")) or payload
            into.window = natural(about.get("model_context_window")) or into.window
            total = natural(fields(about.get("total_token_usage")).get("total_tokens"))
            self._count(fields(about.get("last_token_usage")), total)
        if event in _TURN_EDGES:
            self._in_task, self._is_working = event == "task_started", False
        elif event == "thread_rolled_back" and (turns := natural(payload.get("num_turns"))) and self._before_prompts:
            into.spool.enter_node(None, self._before_prompts[-turns:][0])
            del self._before_prompts[-turns:]

    def _count(self, usage: Json, total: int | None = None) -> None:
        """Gives the newest reply the first new count that follows it. Events repeat the last, with the same `total`."""
        is_repeat = total is not None and self._into.spool.is_repeat(f"total {total}")
        counts = reported(self._into.model, *map(usage.get, _USAGE))
        if counts and self._uncounted_reply and not is_repeat:
            self._into.report(self._uncounted_reply, counts)
            self._uncounted_reply = None

    def _item(self, item: Json) -> None:
        kind, role = item.get("type"), item.get("role")
        if kind in _NOT_HISTORY:
            self._into.skip(kind)
        elif kind == "reasoning" and not any(item.get(key) for key in ("summary", "content", "encrypted_content")):
            self._into.skip("empty reasoning")
        elif role == "developer" and text_of(item.get("content")) == self._base_instructions != "":
            self._into.skip("repeated")
        elif role in ("user", "developer", "system"):
            info = self._mark(role, item.get("content"))
            if not (info or wrapper_reason(item.get("content"))):
                self._before_prompts.append(self._into.spool.leaf)
                self._into.spool.enter_node(None)
            self._into.add(item, info)
        else:
            self._has_replied, self._is_working = True, self._in_task and "call_id" in item
            position = self._into.add(item)
            self._uncounted_reply = self._uncounted_reply if str(kind).endswith("_output") else position

    def _mark(self, role: str, content: Any) -> MessageInfo | None:
        if role != "user":
            # Codex sends these again as its settings change. Kept for good, they would come to fill the window.
            return synthetic(injected.REMINDER if self._has_replied else injected.INSTRUCTIONS)
        if text_of(content).startswith("<skill>"):
            return synthetic(INJECTED)
        return STEER if self._is_working and not wrapper_reason(content) else None


def _rollout_near(path: Path | None, thread: str) -> Path | None:
    """Looks for a thread's rollout beside `path`, and in the Codex home that holds `path`."""
    if not (path and re.fullmatch(r"[A-Za-z0-9_-]{1,100}", thread)):
        return None
    path, name = path.resolve(), f"*{thread}.jsonl*"
    homes = [folder.parent for folder in path.parents if folder.name in _FOLDERS][:1]
    searches = path.parent.glob(name), *((home / folder).rglob(name) for home in homes for folder in _FOLDERS)
    return next((each for search in searches for each in search if each != path and each.is_file()), None)


def _message(role: str, text: str) -> Json:
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
