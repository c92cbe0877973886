"""Cuts messages into the passages of plain text that are searched, and says what a search needs of an index."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from sidecar.history import outcomes, tools
from sidecar.history.items import Call, Entry, Item
from sidecar.recall.words import plain
from sidecar_protocol.options import ToolKind
from sidecar_protocol.recall_tools import READ_TOOL, SEARCH_TOOL, SEGMENT_TOOL

PASSAGE_CHARS = 16_000
TERM_CHARS = 100
# Passages overlap, so a term lies whole within one of them, even if each of its letters is stored decomposed.
_OVERLAP = 4 * TERM_CHARS
_CHUNK_CHARS = 800
_CALL_CHARS = 200
_COMMAND_CHARS = 400  # Enough for a `cd` and the program after it.
# The talk is a twelfth of a session and holds its decisions, while output repeats any name many times.
_TALK_WEIGHTS = {"user": 2.0, "assistant": 1.5}


class Passage(NamedTuple):
    """A piece of an item's text. `echo` marks the agent's own recall calls and their results.

    The message's calls start at `calls_at`. A result has the item that called for it, and that call's first words.
    One that `is_quote` repeats, with the kind `user`, what the user said inside a result: an answer or a refusal.
    """

    item_id: int
    kind: str
    turn: int
    echo: bool
    calls_at: int
    call_item: int
    call: str
    is_quote: bool
    text: str


class Chunk(NamedTuple):
    """A stretch of a passage that is ranked by itself. Its score is multiplied by `weight`."""

    start: int
    stop: int
    weight: float


class NotedCall(NamedTuple):
    item_id: int = 0
    text: str = ""
    is_recall: bool = False
    kind: ToolKind = "other"
    command: str = ""


class Calls(Protocol):
    def note_call(self, call_id: str, call: NotedCall) -> None:
        """Records a call for its result. Some models use one id for many calls, so the latest decides."""

    def noted_call(self, call_id: str | None) -> NotedCall: ...


class Index(Protocol):
    """Passages by key. A later passage has a higher key."""

    def passage(self, key: int) -> Passage: ...

    def item_of(self, key: int) -> int: ...

    def keys_of(self, item_id: int) -> Iterator[int]: ...

    def results_of(self, item_id: int) -> list[tuple[int, str]]:
        """Returns the first passage of the result of each of an item's calls, with the call's first words."""

    def ranked(self, terms: Sequence[str]) -> Iterator[tuple[float, int, int, int]]:
        """Best first, then newest: the score, key, start and stop of each chunk that has any of the terms."""

    def candidates(self, terms: Sequence[str], *, of_split_items: bool = False) -> Iterator[int]:
        """Newest first: the passages that hold all of these folded terms, and perhaps others."""

    def can_list(self, term: str) -> bool:
        """Whether the term's candidates are quick to list in full."""


def passages_of(entry: Entry, calls: Calls) -> Iterator[Passage]:
    """Cuts a message into passages, and notes its calls for the results that follow."""
    for item in entry.items:
        answered = calls.noted_call(item.call_id)
        is_echo = bool(answered.is_recall)
        texts = {is_echo: [item.text], not is_echo: []}
        for call in item.calls:
            # An MCP host puts its server's name in front.
            is_recall, text = call.name.endswith((SEARCH_TOOL, READ_TOOL, SEGMENT_TOOL)), _call_text(call)
            kind = tools.kind_of(call, {})
            command = plain(tools.command_of(call)[:_COMMAND_CHARS]) if kind == "run" else ""
            calls.note_call(call.id, NotedCall(entry.id, plain(text[:_CALL_CHARS]), is_recall, kind, command))
            texts[is_recall].append(text)
        origin = answered.item_id, answered.text
        for echo, parts in texts.items():
            for text, calls_at in _pieces("\n".join(parts), len(item.text) if echo == is_echo else 0):
                yield Passage(entry.id, item.kind, entry.turn, echo, calls_at, *origin, False, text)
        if words := _user_words(item, answered):
            for text, calls_at in _pieces(words, len(words)):
                yield Passage(entry.id, "user", entry.turn, False, calls_at, *origin, True, text)


def _user_words(item: Item, answered: NotedCall) -> str:
    if item.kind != "tool_result" or answered.is_recall:
        return ""
    return outcomes.user_words(Call("", "", answered.command), answered.kind, item)


def _pieces(text: str, calls_at: int) -> Iterator[tuple[str, int]]:
    """Cuts a text into overlapping pieces, each with the place where its calls start.

    A piece that repeats the one before is left out, as in a long run of one character.
    """
    previous = ""
    for start in range(0, max(1, len(text) - _OVERLAP), PASSAGE_CHARS - _OVERLAP):
        piece = plain(text[start : start + PASSAGE_CHARS])
        if piece and piece != previous:
            has_calls = calls_at < min(len(text), start + PASSAGE_CHARS)
            yield piece, len(plain(text[start:calls_at]) if has_calls else piece)
        previous = piece


def chunks_of(passage: Passage, *, is_injected: bool) -> Iterator[Chunk]:
    """Cuts a passage at line ends, or else between words, and never joins prose to calls. An echo is not ranked."""
    if passage.echo:
        return
    text, prose_weight = passage.text, 1.0 if is_injected else _TALK_WEIGHTS.get(passage.kind, 1.0)
    for start, end, weight in (0, passage.calls_at, prose_weight), (passage.calls_at, len(text), 1.0):
        while start < end:
            stop = start + _CHUNK_CHARS
            if stop + _CHUNK_CHARS // 4 >= end:
                stop = end
            else:
                middle = start + _CHUNK_CHARS // 2
                stop = text.rfind("\n", middle, stop) + 1 or text.rfind(" ", middle, stop) + 1 or stop
            yield Chunk(start, stop, weight)
            start = stop


def _call_text(call: Call) -> str:
    """A call as text, without JSON's escapes, which hide backslashes, line ends and other scripts from a query."""
    try:
        return " ".join([call.name, *_flattened(tools.arguments_of(call))])
    except RecursionError:
        return f"{call.name} {call.arguments}"


def _flattened(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield f"{key}:"
            yield from _flattened(each)
    elif isinstance(value, list):
        for each in value:
            yield from _flattened(each)
    else:
        yield value if isinstance(value, str) else msgspec.json.encode(value).decode()
