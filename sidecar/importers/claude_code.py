"""Claude Code's session log. It is read in file order, since its tree also forks on parallel calls and has gaps."""

from typing import Any, NamedTuple

from sidecar.dialects.content import as_parts
from sidecar.dialects.interface import Json
from sidecar.dialects.usage import for_an_hour
from sidecar.history import injected, ranges
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import (
    INJECTED,
    STEER,
    BadRecord,
    fields,
    label,
    natural,
    objects,
    reported,
    required,
    synthetic,
    text_of,
    wrapper_reason,
)
from sidecar.importers.spool import Spool
from sidecar_protocol.common import MessageInfo, Restart

_OWN_KEYS = frozenset({"sessionId", "session_id", "uuid", "parentUuid", "leafUuid", "messageId"})
_USAGE = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_RULE_FILES = ("instructions", "nested_memory")
_MOST_BLOCKS = 200
"""Bounds a reply where a gateway gives every response the same id."""


class _Reply(NamedTuple):
    key: tuple[Any, Any]
    position: int
    blocks: list[Json]


class _Tree:
    """Follows a record's parent only where that takes back a prompt, which is a rewind."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._last_prompt = self._last_compaction = 0
        self._session: Any = None
        """The id of the session whose records are known to name their parents."""

    def enter(self, record: Json, *, may_rewind: bool, is_prompt: bool = False) -> None:
        parent = self._parent(record)
        is_rewind = may_rewind and parent is not None and self._last_compaction <= parent < self._last_prompt
        self._spool.enter_node(label(record.get("uuid")), parent if is_rewind else None)
        self._last_prompt = self._spool.leaf if is_prompt else 0 if is_rewind else self._last_prompt

    def enter_compaction(self, record: Json) -> None:
        self.enter(record, may_rewind=False)
        self._last_compaction = self._spool.leaf

    def pass_over(self, record: Json) -> None:
        """Lets a record without a message stand for its parent. Progress can come long after the call that it names."""
        if name := label(record.get("uuid")):
            parent = None if record.get("type") == "progress" else self._parent(record)
            self._spool.name_node(name, self._spool.leaf if parent is None else parent)

    def _parent(self, record: Json) -> int | None:
        if record.get("parentUuid", "") is None:
            return 0 if self._session and self._session == record.get("sessionId") else None
        if (node := self._spool.node_named(record.get("parentUuid"))) is not None:
            self._session = record.get("sessionId")
        return node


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
        self._tree = _Tree(into.spool)

    def read(self, record: Json) -> None:
        into, kind = self._into, record.get("type")
        into.workspace = into.workspace or label(record.get("cwd"))
        into.title = label(record.get("customTitle")) or into.title or label(record.get("aiTitle"))
        queued = fields(record.get("attachment"))
        is_queued = queued.get("type") == "queued_command" and queued.get("prompt")
        rendered = _rendered(record) if kind == "attachment" else []
        is_boundary = kind == "system" and record.get("subtype") == "compact_boundary"
        if kind not in ("user", "assistant") and not (is_queued or rendered or is_boundary):
            self._other(record)
        elif not self._is_wanted_thread(record):
            into.skip("sub-agent")
        elif isinstance(uuid := record.get("uuid"), str) and into.spool.is_repeat(uuid):
            into.skip("repeated")
        elif is_boundary:
            self._boundary(record)
        elif is_queued:
            self._tree.enter(record, may_rewind=False)
            reason = wrapper_reason(queued["prompt"])
            into.add({"role": "user", "content": queued["prompt"]}, synthetic(reason) if reason else STEER)
        elif rendered:
            self._tree.enter(record, may_rewind=True)
            reason = injected.INSTRUCTIONS if queued.get("type") in _RULE_FILES else wrapper_reason(rendered)
            into.add({"role": "user", "content": rendered}, synthetic(reason or INJECTED))
        elif kind == "user":
            self._user(record, _content(record))
        else:
            self._tree.enter(record, may_rewind=False)
            self._assistant(record, as_parts(_content(record)))

    def _other(self, record: Json) -> None:
        """Takes the system text and the tools, which newer logs have. A request without tools is a side request."""
        self._tree.pass_over(record)
        shape = fields(record.get("shape")) if record.get("type") == "api-request-shape" else {}
        if tools := objects(shape.get("tools")):
            self._into.set_frame(text_of(shape.get("system")), tools)
        else:
            self._into.skip(record.get("type"))

    def _boundary(self, record: Json) -> None:
        spool, about = self._into.spool, fields(record.get("compactMetadata"))
        segment, listed = fields(about.get("preservedSegment")), fields(about.get("preservedMessages")).get("uuids")
        spans = [(each, each) for each in listed] if isinstance(listed, list) else []
        spans = spans or [(segment.get("headUuid"), segment.get("tailUuid"))]
        kept = ranges.union(*(spool.positions(*map(spool.node_named, span)) for span in spans))
        self._into.restart = Restart(kept, natural(about.get("preTokens")), about.get("trigger") == "manual")
        self._tree.enter_compaction(record)
        self._reply = None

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
        if record.get("isCompactSummary"):
            self._into.restart = self._into.restart or Restart()
            self._tree.enter_compaction(record)
        else:
            self._tree.enter(record, may_rewind=not has_results, is_prompt=not has_results and not info)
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
        usage = fields(message.get("usage"))
        hour = for_an_hour(usage)
        into.caches_for_an_hour |= bool(hour)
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
        if self._reply:
            into.report(self._reply.position, reported(into.model, *map(usage.get, _USAGE), is_split=True, hour=hour))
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


def _rendered(record: Json) -> list[Json]:
    """An attachment's blocks as the model got them."""
    rendered = record.get("rendered")
    contents = [rendered] if isinstance(rendered, str) else [each.get("content") for each in objects(rendered)]
    return [block for each in contents if each and isinstance(each, str | list) for block in as_parts(each)]


def _content(record: Json) -> Any:
    content = required(record, "message").get("content")
    if not isinstance(content, str | list):
        raise BadRecord("the record's message.content must be a string or a list")
    return content
