"""pi's session log. Its messages are in a form of its own, which is nearest to Anthropic's and is converted to that."""

from typing import Any

from sidecar.dialects.content import as_text
from sidecar.dialects.interface import Json
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import (
    INJECTED,
    BadRecord,
    anthropic_id,
    fields,
    label,
    natural,
    objects,
    reported,
    required,
    summary_text,
    synthetic,
    text_of,
)
from sidecar_protocol.common import Restart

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
        self._index = -1
        self._instructions: list[str] = []
        self._sections: Json = {}
        self._tools: dict[str | None, Json] = {}

    def read(self, record: Json) -> None:
        into, kind = self._into, record.get("type")
        self._index += 1
        if "parentId" in record and isinstance(record.get("id"), str):
            parent = label(record["parentId"])  # One that the file lacks is taken to be the last record.
            into.spool.enter_node(label(record["id"]), into.spool.node_named(parent) if parent else 0)
        elif kind != "session":  # The first version had no tree, and counted its records.
            into.spool.enter_node(str(self._index))
        if kind == "message":
            message = required(record, "message")
            self._message(message.get("role"), message)
        elif kind in _SUMMARIES:
            into.restart = self._restart(record) if kind == "compaction" else into.restart
            self._message(kind, record)
        elif kind == "custom_message":
            self._message("custom", record)
        elif kind == "context_edit":
            self._edit(record)
        else:
            into.workspace = into.workspace or label(record.get("cwd"))
            into.model = label(record.get("modelId")) or into.model
            into.title = (label(record.get("name")) if kind == "session_info" else None) or into.title
            into.skip(kind)

    def _restart(self, record: Json) -> Restart:
        spool, index = self._into.spool, natural(record.get("firstKeptEntryIndex"))
        first = spool.node_named(record.get("firstKeptEntryId") or str(index))
        return Restart(spool.positions(first, spool.leaf), natural(record.get("tokensBefore")))

    def _edit(self, record: Json) -> None:
        """Replaces the content of an earlier message, or removes it."""
        spool, replacement = self._into.spool, record.get("replacement")
        target = spool.node_named(record.get("targetId"))
        if not (found := spool.positions(target, target)):
            self._into.skip("context_edit")
            return
        position, message = found[0][0], None
        if replacement is not None:
            message = spool.message_at(position)
            blocks = _blocks(replacement if isinstance(replacement, dict) else {"content": replacement})
            results = [block for block in objects(message["content"]) if block.get("type") == "tool_result"]
            message["content"] = [results[0] | {"content": blocks}] if results else blocks
            self._into.check(message)
        spool.edit(position, message)

    def _system(self, message: Json) -> None:
        """Each system message adds text, and patches the prompt's sections and the tools."""
        self._instructions.append(text_of(message.get("content")))
        self._sections |= fields(message.get("sections"))
        for tool in objects(message.get("toolsRemoved")):
            self._tools.pop(label(tool.get("name")), None)
        for tool in objects(message.get("toolsAdded")):
            name, schema = label(tool.get("name")), fields(tool.get("parameters"))
            self._tools[name] = {"name": name, "description": text_of(tool.get("description")), "input_schema": schema}
        texts = filter(None, [*self._instructions, *map(text_of, self._sections.values())])
        self._into.set_frame("\n\n".join(texts), list(self._tools.values()))

    def _message(self, role: Any, message: Json) -> None:
        into = self._into
        if role == "assistant":
            self._reply(message)
        elif role == "system":
            self._system(message)
        elif role == "user":
            into.add(_user(_blocks(message)))
        elif role == "toolResult":
            call_id = anthropic_id(message.get("toolCallId"))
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
        counts = map(fields(message.get("usage")).get, ("input", "cacheRead", "cacheWrite", "output"))
        if blocks := _blocks(message):
            into.report(
                into.add({"role": "assistant", "content": blocks}), reported(into.model, *counts, is_split=True)
            )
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
            call_id, arguments = anthropic_id(block.get("id")), block.get("arguments") or {}
            return {"type": "tool_use", "id": call_id, "name": block.get("name"), "input": arguments}
        case "thinking":
            # Another provider's signature would be refused. Unsigned thinking stays in the transcript only.
            signature = as_text(block.get("thinkingSignature")) if is_anthropic else ""
            if block.get("redacted") and signature:
                return {"type": "redacted_thinking", "data": signature}
            return {"type": "thinking", "thinking": as_text(block.get("thinking")), "signature": signature}
    return block


def _shell_text(run: Json) -> str:
    """In the wrappers that the daemon knows for a command that the user ran."""
    text = f"<bash-input>{as_text(run.get('command'))}</bash-input>\n"
    text += f"<bash-stdout>{as_text(run.get('output'))}</bash-stdout>"
    if run.get("cancelled") or run.get("exitCode"):
        outcome = "Cancelled" if run.get("cancelled") else f"Exit code {run['exitCode']}"
        text += f"\n<bash-stderr>{outcome}</bash-stderr>"
    return text
