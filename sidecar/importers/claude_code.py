"""Claude Code's session log, read in file order: its tree of `parentUuid`s forks on parallel calls and has gaps."""

from typing import Any, NamedTuple

from sidecar.dialects.content import as_parts
from sidecar.dialects.interface import Json
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import (
    INJECTED,
    STEER,
    BadRecord,
    fields,
    label,
    natural,
    required,
    synthetic,
    text_of,
    wrapper_reason,
)
from sidecar_protocol.common import MessageInfo

_OWN_KEYS = frozenset({"sessionId", "session_id", "uuid", "parentUuid", "leafUuid", "messageId"})
_PROMPT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MOST_BLOCKS = 200
"""Bounds a reply where a gateway gives every response the same id."""


class _Reply(NamedTuple):
    key: tuple[Any, Any]
    position: int
    blocks: list[Json]


class ClaudeCode:
    name = "claude-code"

    @staticmethod
    def recognises(record: Json) -> bool:
        is_message = record.get("type") in ("user", "assistant") and "message" in record
        return "role" not in record and "type" in record and (is_message or not _OWN_KEYS.isdisjoint(record))

    def __init__(self, into: Conversation) -> None:
        into.require("anthropic")
        self._into = into
        self._reply: _Reply | None = None
        self._has_main_thread = False
        self._after_caveat = False

    def read(self, record: Json) -> None:
        into, kind = self._into, record.get("type")
        into.workspace = into.workspace or label(record.get("cwd"))
        into.title = label(record.get("customTitle")) or into.title or label(record.get("aiTitle"))
        queued = fields(record.get("attachment"))
        is_queued = queued.get("type") == "queued_command" and queued.get("prompt")
        if kind not in ("user", "assistant") and not is_queued:
            into.skip(kind)
        elif not self._is_wanted_thread(record):
            into.skip("sub-agent")
        elif isinstance(uuid := record.get("uuid"), str) and into.spool.is_repeat(uuid):
            into.skip("repeated")
        elif is_queued:
            reason = wrapper_reason(queued["prompt"])
            into.add({"role": "user", "content": queued["prompt"]}, synthetic(reason) if reason else STEER)
        elif kind == "user":
            self._user(record, _content(record))
        else:
            self._assistant(record, as_parts(_content(record)))

    def _is_wanted_thread(self, record: Json) -> bool:
        """A sub-agent's records are the conversation only in a file that has no others."""
        if record.get("isSidechain") or record.get("parent_tool_use_id"):
            return not self._has_main_thread
        if not self._has_main_thread:
            self._has_main_thread, self._reply = True, None
            self._into.skip("sub-agent", self._into.spool.clear())
        return True

    def _user(self, record: Json, content: Any) -> None:
        has_results = isinstance(content, list) and any(fields(b).get("type") == "tool_result" for b in content)
        info = None if has_results else self._mark(record, content)
        self._after_caveat = bool(record.get("isMeta") and info and info.synthetic == injected.COMMAND)
        if not has_results and not info:
            self._reply = None
        self._into.add({"role": "user", "content": content}, info)

    def _mark(self, record: Json, content: Any) -> MessageInfo | None:
        """The daemon knows the wrappers. A slash command's arguments are the user's words if they go to the model."""
        if record.get("isCompactSummary"):
            return synthetic(injected.SUMMARY)
        if record.get("isMeta") or record.get("isSynthetic"):
            return synthetic(wrapper_reason(content) or INJECTED)
        if self._after_caveat and text_of(content).startswith("<command-"):
            return synthetic(injected.COMMAND)
        return None

    def _assistant(self, record: Json, blocks: list[Json]) -> None:
        into, message, reply = self._into, record["message"], self._reply
        if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
            into.skip("notice in place of a reply")
            return
        into.model = label(message.get("model")) or into.model
        into.note_prompt(message.get("usage"), *_PROMPT)
        written = fields(fields(message.get("usage")).get("cache_creation"))
        into.caches_for_an_hour |= bool(natural(written.get("ephemeral_1h_input_tokens")))
        key = (message.get("id"), record.get("requestId"))
        if not blocks:
            into.skip("empty reply")
            return
        goes_on = reply and key[0] and reply.key == key and len(reply.blocks) < _MOST_BLOCKS
        earlier = reply.blocks if reply and goes_on else []
        blocks, results = _without_results(earlier + [block for block in blocks if block not in earlier])
        if reply and goes_on:
            into.replace(reply.position, {"role": "assistant", "content": blocks})
            self._reply = reply._replace(blocks=blocks)
        elif blocks:
            self._reply = _Reply(key, into.add({"role": "assistant", "content": blocks}), blocks)
        if results:
            into.add({"role": "user", "content": results})


def _without_results(blocks: list[Json]) -> tuple[list[Json], list[Json]]:
    """A gateway that runs a tool itself may put a plain result in the reply. The two become an ordinary pair."""
    results = [block for block in blocks if fields(block).get("type") == "tool_result"]
    if not results:
        return blocks, []
    answered = [result.get("tool_use_id") for result in results]
    return [
        block | {"type": "tool_use"} if _is_server_call(block) and block.get("id") in answered else block
        for block in blocks
        if block not in results
    ], results


def _is_server_call(block: Any) -> bool:
    return fields(block).get("type") == "server_tool_use"


def _content(record: Json) -> Any:
    content = required(record, "message").get("content")
    if not isinstance(content, str | list):
        raise BadRecord("the record's message.content must be a string or a list")
    return content
