"""pi's session log. Its messages are in a form of its own, which is nearest to Anthropic's and is converted to that."""

import re
from typing import Any

from sidecar.dialects.content import as_text
from sidecar.dialects.interface import Json
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import INJECTED, BadRecord, label, required, summary_text, synthetic, text_of

_SUMMARIES = ("compaction", "branch_summary", "compactionSummary", "branchSummary")
_FROM_EXTENSIONS = ("custom", "hookMessage")


class Pi:
    name = "pi"

    @staticmethod
    def recognises(record: Json) -> bool:
        kind = record.get("type")
        return "role" not in record and (kind == "session" or (kind == "message" and "message" in record))

    def __init__(self, into: Conversation) -> None:
        into.require("anthropic")
        self._into = into

    def read(self, record: Json) -> None:
        into, kind = self._into, record.get("type")
        if "parentId" in record and isinstance(record.get("id"), str):
            into.spool.enter_node(record["id"], label(record["parentId"]))
        if kind == "message":
            message = required(record, "message")
            self._message(message.get("role"), message)
        elif kind in _SUMMARIES:
            self._message(kind, record)
        elif kind == "custom_message":
            self._message("custom", record)
        else:
            into.workspace = into.workspace or label(record.get("cwd"))
            into.model = label(record.get("modelId")) or into.model
            into.title = (label(record.get("name")) if kind == "session_info" else None) or into.title
            into.skip(kind)

    def _message(self, role: Any, message: Json) -> None:
        into = self._into
        if role == "assistant":
            self._reply(message)
        elif role == "user":
            into.add(_user(_blocks(message)))
        elif role == "toolResult":
            call_id = _call_id(message.get("toolCallId"))
            result = {"type": "tool_result", "tool_use_id": call_id, "content": _blocks(message)}
            into.add(_user([result | {"is_error": True} if message.get("isError") else result]))
        elif role == "bashExecution" and not message.get("excludeFromContext"):
            into.add(_user(_shell_text(message)), synthetic(injected.COMMAND))
        elif role in _SUMMARIES and (summary := text_of(message.get("summary"))):
            into.add(_user(summary_text(summary)), synthetic(injected.SUMMARY))
        elif role in _FROM_EXTENSIONS:
            into.add(_user(_blocks(message)), synthetic(INJECTED))
        else:
            into.skip(role)

    def _reply(self, message: Json) -> None:
        """An aborted reply is kept as far as it got. The daemon leaves its debris out of requests."""
        into = self._into
        into.model = label(message.get("model")) or into.model
        into.note_prompt(message.get("usage"), "input", "cacheRead", "cacheWrite")
        if blocks := _blocks(message):
            into.add({"role": "assistant", "content": blocks})
        else:
            into.skip("empty reply")


def _user(content: Any) -> Json:
    return {"role": "user", "content": content}


def _blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise BadRecord("the record's message.content must be a string or a list of objects")
    is_anthropic = message.get("api", "anthropic-messages") == "anthropic-messages"
    return [_block(block, is_anthropic) for block in content]


def _block(block: Json, is_anthropic: bool) -> Json:
    match block.get("type"):
        case "text":
            return {"type": "text", "text": block.get("text")}
        case "image":
            source = {"type": "base64", "media_type": block.get("mimeType"), "data": block.get("data")}
            return {"type": "image", "source": source}
        case "toolCall":
            call_id, arguments = _call_id(block.get("id")), block.get("arguments") or {}
            return {"type": "tool_use", "id": call_id, "name": block.get("name"), "input": arguments}
        case "thinking":
            # Another provider's signature would be refused. Unsigned thinking stays in the transcript only.
            signature = as_text(block.get("thinkingSignature")) if is_anthropic else ""
            if block.get("redacted") and signature:
                return {"type": "redacted_thinking", "data": signature}
            return {"type": "thinking", "thinking": as_text(block.get("thinking")), "signature": signature}
    return block


def _call_id(given: Any) -> Any:
    """pi joins OpenAI's two ids with `|`, which Anthropic does not allow."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", given) if isinstance(given, str) else given


def _shell_text(run: Json) -> str:
    """In the wrappers that the daemon knows for a command that the user ran."""
    text = f"<bash-input>{as_text(run.get('command'))}</bash-input>\n"
    text += f"<bash-stdout>{as_text(run.get('output'))}</bash-stdout>"
    if run.get("cancelled") or run.get("exitCode"):
        outcome = "Cancelled" if run.get("cancelled") else f"Exit code {run['exitCode']}"
        text += f"\n<bash-stderr>{outcome}</bash-stderr>"
    return text
