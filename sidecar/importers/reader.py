"""Finds the records of a file, and hands them to the reader of its format."""

import sqlite3
from collections.abc import Callable
from typing import Any, TypeVar

from sidecar.dialects.interface import Json
from sidecar.importers.claude_code import ClaudeCode
from sidecar.importers.codex import Codex
from sidecar.importers.conversation import AGENTS, Conversation
from sidecar.importers.cursor import Cursor, NotJson
from sidecar.importers.exported import Exported
from sidecar.importers.gemini_cli import GeminiCli
from sidecar.importers.messages import Messages, read_body, warn_of_results_as_text
from sidecar.importers.opencode import Opencode
from sidecar.importers.pi import Pi
from sidecar.importers.qwen_code import QwenCode
from sidecar.importers.records import BadFile, BadRecord, NoConversation, moment
from sidecar.importers.text import Bytes, Text

Result = TypeVar("Result")

_FORMATS = (Exported, Codex, Pi, Opencode, GeminiCli, QwenCode, Messages, ClaudeCode)
_ONE_OBJECT = (GeminiCli, Opencode)
"""These may also write a header and its messages as one object."""
_MOST_UNRECOGNISED = 100
"""A log may open with bookkeeping of a type that is newer than this code."""
_LISTS = ("messages", "input", "contents")
_NOT_A_CONVERSATION = "not a conversation: expected messages with a role, or the log of a known agent"
_JSON_TYPES = {str: "a string", list: "an array", bool: "a boolean", type(None): "null"}


def read(source: Bytes, into: Conversation, *, skip_damaged: bool = False) -> None:
    """Reads a whole file, or raises `BadFile`. `skip_damaged` passes over bad lines and records after the first."""
    cursor, records = Cursor(Text(source, into.warnings)), _Records(into, skip_damaged)
    try:
        if _read_opening(cursor, records, into):
            if cursor.peek():
                raise BadFile("more follows the conversation's end; a file can hold only one", cursor.line)
        else:
            _read_lines(cursor, records, into, skip_damaged)
    except sqlite3.OperationalError as error:
        raise BadFile(f"the temporary folder cannot hold the messages: {error}") from None
    records.require_recognised()
    if not into.spool.count() and into.format != Exported.name:
        raise NoConversation("the file holds no messages", cursor.line)
    if into.format in ("messages", "request"):
        warn_of_results_as_text(into)


class _Records:
    """Holds the first records back until one of them shows the format."""

    def __init__(self, into: Conversation, skip_damaged: bool) -> None:
        self._into, self._skip_damaged = into, skip_damaged
        self._is_first = True
        self._read: Callable[[Json], None] | None = None
        self._waiting: list[tuple[Json, int]] = []

    def take(self, record: Any, line: int) -> None:
        if not isinstance(record, dict):
            raise _not_an_object(record, line, BadFile if self._read else NoConversation)
        if not self._read and (kind := next((each for each in _FORMATS if each.recognises(record)), None)):
            self._into.format, self._into.agent = kind.name, AGENTS.get(kind.name)
            self._read = _at(line, lambda: kind(self._into).read)
        self._waiting.append((record, line))
        if self._read:
            for each, at in self._waiting:
                self._hand_over(self._read, each, at)
            self._waiting.clear()
        elif len(self._waiting) > _MOST_UNRECOGNISED:
            self.require_recognised()

    def _hand_over(self, read: Callable[[Json], None], record: Json, line: int) -> None:
        self._into.line, self._into.time = line, moment(record.get("timestamp"))
        try:
            _at(line, read, record)
        except BadFile as fault:
            if self._is_first:  # It may be a header, on which the rest depends.
                raise
            if not self._skip_damaged:
                raise _skippable(fault) from None
            self._into.skip_damaged("invalid record")
        self._is_first = False

    def require_recognised(self) -> None:
        if self._waiting:
            raise NoConversation(_NOT_A_CONVERSATION, self._waiting[0][1])


def _at(line: int, step: Callable[..., Result], *arguments: Any) -> Result:
    """Takes a step, and blames this line for what goes wrong."""
    try:
        return step(*arguments)
    except BadRecord as bad:
        raise BadFile(str(bad), line) from None
    except RecursionError:
        raise BadFile("the JSON is nested too deeply", line) from None


def _not_an_object(value: Any, line: int, fault: type[BadFile] = BadFile) -> BadFile:
    return fault(f"expected a message, which is an object, not {_JSON_TYPES.get(type(value), 'a number')}", line)


def _skippable(fault: BadFile) -> BadFile:
    return BadFile(f"{fault}. --skip-damaged leaves it out")


def _read_opening(cursor: Cursor, records: _Records, into: Conversation) -> bool:
    """Reads the first value. True if it was the whole conversation, and not the first line of many."""
    opening, line = cursor.peek(), cursor.line
    if opening not in ("[", "{"):
        raise NoConversation(
            "not a conversation: expected JSON that starts with [ or {" if opening else "the file is empty", line
        )
    into.is_whole = False
    if opening == "[":
        _read_array(cursor, records)
        is_document = True
    else:
        is_document = _read_object(cursor, records, into)
    into.is_whole = True
    return is_document


def _read_array(cursor: Cursor, records: _Records) -> bool:
    """Reads each element as a record. False if there is none."""
    line = 0
    for _ in cursor.elements():
        line = cursor.line
        records.take(cursor.value(), line)
    return bool(line)


def _read_object(cursor: Cursor, records: _Records, into: Conversation) -> bool:
    """Reads a request body field by field, since it may be of any size. False if the object is only a record."""
    line, body, list_key, has_messages = cursor.line, dict[str, Any](), None, False
    for key in cursor.members():
        if key in _LISTS and cursor.peek() == "[":
            start = cursor.line
            if not list_key and any(each.recognises(body) for each in _ONE_OBJECT):
                records.take(body, line)
            if _read_array(cursor, records):
                if has_messages:
                    raise BadFile(f"{key} is a second list of messages", start)
                list_key, has_messages = key, True
            list_key = list_key or key
        else:
            body[key] = cursor.value()
    if not list_key and isinstance(body.get("input"), str) and not body.keys().isdisjoint(("model", "instructions")):
        list_key = "input"
        records.take({"role": "user", "content": body["input"]}, line)
    if not list_key:
        records.take(body, line)
        return False
    if any(into.format == each.name and each.recognises(body) for each in _ONE_OBJECT):
        records.take(body, line)  # For the fields that follow the messages.
    else:
        into.format = "request"
        _at(line, read_body, into, body, list_key)
    return True


def _read_lines(cursor: Cursor, records: _Records, into: Conversation, skip_damaged: bool) -> None:
    while opening := cursor.peek():
        line = cursor.line
        try:
            if isinstance(record := cursor.value(), dict):
                records.take(record, line)
                continue
            fault = _not_an_object(record, line)  # Such as the year that starts a stray line of some other log.
        except NotJson as error:
            fault = error
        if isinstance(fault, NotJson) and fault.torn and opening == "{":
            into.warnings.append(f"line {line} is only half written, and was left out")
        elif skip_damaged:
            into.skip_damaged("damaged line")
        else:
            records.require_recognised()
            raise _skippable(fault)
        cursor.skip_line()
