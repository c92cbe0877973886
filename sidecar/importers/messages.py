"""Plain messages in any dialect, and the other fields of a request body around them."""

from collections.abc import Iterator
from itertools import islice, pairwise

import msgspec

from sidecar.dialects.interface import BadMessage, Json
from sidecar.dialects.registry import dialect_named
from sidecar.dialects.spelling import field
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import BadRecord, fields, label, natural
from sidecar_protocol.common import DialectName

_BODIES = frozenset({"content", "tool_calls", "function_call", "refusal", "audio"})
_FOREIGN_BODIES = ("parts", "text", "message", "value", "Content")
"""Where other programs keep the words. A dialect would pass these as unknown fields, and see an empty message."""
_ITEMS = ("reasoning", "item_reference", "compaction", "mcp_list_tools", "mcp_approval_request")
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_SAMPLED_MESSAGES = 200


class Messages:
    name = "messages"

    @staticmethod
    def recognises(record: Json) -> bool:
        if "role" in record:
            return not _BODIES.isdisjoint(record) or any(key in record for key in _FOREIGN_BODIES)
        kind = record.get("type")
        return isinstance(kind, str) and (kind in _ITEMS or kind.endswith(("_call", "_output")))

    def __init__(self, into: Conversation) -> None:
        self._into = into

    def read(self, record: Json) -> None:
        if "role" not in record and "type" not in record and not isinstance(record.get("id"), str):
            raise BadRecord("not a message: it has no role")
        if "role" in record and not _has_body(record) and (key := next(_keys(record, _FOREIGN_BODIES), None)):
            raise BadRecord(f"not a message of a known dialect: it has {key} and no content")
        into, was_open = self._into, len(self._into.dialects) > 1
        into.add(record)
        into.model = label(record.get("model")) or into.model  # A dump of an SDK's whole reply has it.
        if was_open and "role" not in record and not self.recognises(record):
            # That dialect lets any item pass, so a stray record could choose it unnoticed.
            into.warnings.append(f"line {into.line} has no role, so the file was read as {into.dialect}")
        if len(into.dialects) > 1 and (hint := _hint(record)):
            into.prefer(hint)


def read_body(into: Conversation, body: Json, key: str) -> None:
    """Takes the model, tools and system text from a request body, whose messages were under `key`."""
    tools = body.get("tools") or None
    if not isinstance(tools, list | None):
        raise BadRecord("tools must be a list")
    into.prefer(_body_hint(body, key, fields(tools[0]) if tools else {}) or into.dialect)
    into.model = label(body.get("model")) or into.model
    into.max_output = next((natural(body[name]) for name in _keys(body, _OUTPUT_LIMITS)), None)
    if tools:
        into.frame["tools"] = tools
    if system := body.get("system") or body.get("instructions") or field(body, "systemInstruction"):
        try:
            dialect_named(into.dialect).system_text(system)
        except BadMessage as bad:
            raise BadRecord(f"{bad.field} {bad}") from None
        into.frame["system"] = system


def warn_of_results_as_text(into: Conversation) -> None:
    """Warns where user messages follow most calls. One such is only an interruption, and cannot be told from output."""
    parse = dialect_named(into.dialect).parse
    parsed = ((each.line, parse(msgspec.json.decode(each.message))) for each in into.spool.after())
    answers = [
        (line, items[0].kind)
        for (_, before), (line, items) in pairwise(islice(parsed, _SAMPLED_MESSAGES))
        if any(item.kind == "assistant" and item.calls for item in before) and items[0].kind in ("user", "tool_result")
    ]
    lines = [line for line, kind in answers if kind == "user"]
    if 2 * len(lines) > len(answers):
        into.warnings.append(
            f"tool calls are followed by user text and no result, first at line {lines[0]}, so their outcome counts "
            "as unknown. If that text is the tool's output, make it a result with the call's id"
        )


def _has_body(message: Json) -> bool:
    """Gemini's parts have no type, unlike those of other programs."""
    parts = message.get("parts")
    is_gemini = isinstance(parts, list) and not any("type" in fields(part) for part in parts)
    return is_gemini or not _BODIES.isdisjoint(message)


def _keys(record: Json, names: tuple[str, ...]) -> Iterator[str]:
    return (name for name in names if record.get(name) is not None)


def _hint(message: Json) -> DialectName | None:
    """Guesses the dialect from what others would let pass, but only one writes."""
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    if "stop_reason" in message or any(part["type"] == "document" or "citations" in part for part in parts):
        return "anthropic"
    return "openai-responses" if message.get("type") == "message" else None


def _body_hint(body: Json, key: str, tool: Json) -> DialectName | None:
    if key == "input":
        return "openai-responses"
    if key == "contents":
        return "gemini"
    if "function" in tool:
        return "openai-chat"
    is_claude = (label(body.get("model")) or "").startswith("claude-") and body.get("max_tokens")
    has_own_field = any(_keys(body, ("system", "anthropic_version")))
    return "anthropic" if is_claude or has_own_field or "input_schema" in tool else None
