"""Reads a message as it arrives from a host: its parts, and what it is to its turn."""

from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from sidecar.dialects.base import Dialect
from sidecar.dialects.interface import Json
from sidecar.dialects.registry import checked
from sidecar.draft import Draft
from sidecar.errors import Refusal
from sidecar.history import injected, rounds
from sidecar.history.items import REPLY_KINDS, Item
from sidecar.history.state import History
from sidecar_protocol.common import MessageInfo


class ParsedMessage(NamedTuple):
    """A message as it is stored, decoded, and in parts."""

    raw: Raw
    message: Json
    items: tuple[Item, ...]


def parse_message(dialect: Dialect, given: Raw, index: int) -> ParsedMessage:
    """Decodes and parses a host's message. Refuses one that is not of this dialect."""
    try:
        raw = Raw(msgspec.json.format(given, indent=-1))
        message = checked(dialect, msgspec.json.decode(raw), index)
    except msgspec.DecodeError as error:
        raise Refusal("invalidParams", f"Message {index} cannot be read: {error}.", index=index) from None
    return ParsedMessage(raw, message, dialect.parse(message))


class Role(Struct, frozen=True):
    synthetic: str | None = None
    steer: bool = False
    starts_turn: bool = False


def role_of(history: History, items: tuple[Item, ...], info: MessageInfo, *, answers: bool) -> Role:
    """Decides whether a message is injected, steers or starts a turn. `answers`: it answers an open call."""
    typed = [item for item in items if item.kind == "user"]
    if not info.synthetic and items and items[0].verbatim and items[0].subject is None:
        return Role(injected.TASK_NOTICE if typed else injected.REMINDER)
    if info.synthetic or not typed:
        return Role(info.synthetic or None)
    beside_results = len(typed) < len(items)
    words, reason = injected.separate_parts(typed)
    if not words and not any(item.media or item.verbatim for item in typed):
        return Role(None if beside_results else reason)
    if not (words or info.steer or typed[0].verbatim) and (beside_results or _follows_result(history)):
        # A chat result cannot hold an image, so hosts send it in a user message of its own.
        return Role(None if beside_results else injected.TOOL_MEDIA)
    steer = answers or ((beside_results or info.steer) and history.turns > 0)
    return Role(None, steer, not steer)


def continuation(draft: Draft, items: tuple[Item, ...]) -> int | None:
    """Where the next message of a reply goes, if steers or notices have landed in the middle of that reply."""
    if not (draft.spans and items and items[0].kind in REPLY_KINDS):
        return None
    entries = draft.history.entries
    for index in reversed(range(len(entries))):
        entry = entries[index]
        if entry.is_reply:
            return index + 1 if entry.is_only_reasoning or any(not call.is_async for call in entry.calls) else None
        if not rounds.is_interjection(entry):
            break
    return None


def _follows_result(history: History) -> bool:
    return any(entry.kind == "tool_result" or entry.synthetic == injected.TOOL_MEDIA for entry in history.entries[-1:])
