"""Runs the agent's recall tools. No answer is longer than `max_chars`, and one that is cut says how to go on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from sidecar.errors import Refusal
from sidecar.history import ranges
from sidecar.history.items import Entry
from sidecar.recall.markdown import item_block, listed
from sidecar.recall.search import MAX_HITS
from sidecar.recall.transcript import position
from sidecar_protocol.common import IdRanges, Natural, Positive
from sidecar_protocol.reading import RecallCallParams, RecallCallResult
from sidecar_protocol.recall_tools import READ_TOOL, SEARCH_TOOL, SEGMENT_TOOL, TOOLS

# Below this, a page would have no room for text beside the line that says how to go on.
_MIN_CHARS = 200
_DEFAULT_HITS = 5
# A hit shows a few paragraphs where there is room. Where there is little, fewer hits beat shorter ones.
_WIDEST_HIT, _NARROWEST_HIT = 1300, 400


class Sources(NamedTuple):
    """One session, as its agent may see it. `search` takes a query, a limit and a width.

    `segment(None)` is the index.
    """

    visible: IdRanges
    entries: Callable[[IdRanges], Iterator[Entry]]
    search: Callable[[str, int, int], list[str]]
    segments: IdRanges
    segment: Callable[[int | None], str]


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Search(_Arguments):
    query: Annotated[str, msgspec.Meta(pattern=r"\S")]
    limit: Positive | None = None


class _Read(_Arguments):
    item: Natural
    to_item: Natural | None = None
    cursor: str | int | None = None


class _Segment(_Arguments):
    number: Natural | None = None
    cursor: str | int | None = None


A = TypeVar("A", bound=_Arguments)


def run(sources: Sources, params: RecallCallParams, max_chars: int) -> RecallCallResult:
    tool = next((each for each in TOOLS if each.name == params.name), None)
    if tool is None:
        known = ", ".join(each.name for each in TOOLS)
        raise Refusal("invalidParams", f"There is no such recall tool. The tools are {known}.", field="name")
    room = max(max_chars, _MIN_CHARS)
    try:
        return RecallCallResult(_RUNNERS[tool.name](sources, params.arguments, room))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        fields = ", ".join(
            f"{name} ({field['type']}{'' if name in tool.schema['required'] else ', optional'})"
            for name, field in tool.schema["properties"].items()
        )
        problem = f"Call {tool.name} with a JSON object of {fields}. Your arguments were not valid: {error}."
    except Refusal as refusal:
        if refusal.data.reason not in ("invalidParams", "limitExceeded"):
            raise
        problem = str(refusal)
    return RecallCallResult(problem[: min(room, 1000)], is_error=True)


def _search(sources: Sources, arguments: Any, room: int) -> str:
    asked = _decoded(arguments, _Search)
    limit = min(asked.limit or _DEFAULT_HITS, MAX_HITS)
    text, more = f"Best first. {READ_TOOL} shows an item in full.", "\n\nThere are more hits."
    room -= len(more)
    width = min(max((room - len(text)) // limit, _NARROWEST_HIT), _WIDEST_HIT, room - len(text))
    quotes = sources.search(asked.query, limit + 1, width - 2)
    if not quotes:
        return "No item holds any of these words. Try other words, or part of a name."
    for shown, quote in enumerate(quotes):
        if shown == limit or len(text) + 2 + len(quote) > room:
            return text + more
        text += f"\n\n{quote}"
    return text


def _read(sources: Sources, arguments: Any, room: int) -> str:
    asked = _decoded(arguments, _Read)
    last = asked.item if asked.to_item is None else asked.to_item
    if last < asked.item:
        raise Refusal("invalidParams", "to_item is the last item to read, so it cannot be less than item.")
    ids = ranges.clipped(sources.visible, asked.item, last)
    if not ids:
        span = ranges.span(((asked.item, last),))
        raise Refusal("invalidParams", f"There is no item {span} to read. The items are: {listed(sources.visible)}.")

    def go_on(item_id: int, offset: int) -> str:
        to_item = last if last > item_id else None
        return _go_on(READ_TOOL, item=item_id, to_item=to_item, cursor=str(offset) if offset else None)

    text, offset = "", _offset(asked.cursor) if ids[0][0] == asked.item else 0
    for entry in sources.entries(ids):
        block = item_block(entry)
        reserve = 0 if entry.id == ids[-1][1] else len(_go_on(READ_TOOL, item=last, to_item=last, cursor="0"))
        if len(text) + len(block) - offset + reserve > room:
            if text:
                return text + go_on(entry.id, 0)
            return _cut(block, offset, room, partial(go_on, entry.id))
        text, offset = text + _rest(block, offset), 0
    return text


def _segment(sources: Sources, arguments: Any, room: int) -> str:
    asked = _decoded(arguments, _Segment)
    if not sources.segments:
        advice = f"This conversation has no segments. Use {SEARCH_TOOL} and {READ_TOOL} to reach any earlier message."
        if asked.number is None:
            return advice
        raise Refusal("invalidParams", advice)
    text, offset = sources.segment(asked.number), _offset(asked.cursor)
    if len(text) - offset <= room:
        return _rest(text, offset)
    return _cut(text, offset, room, lambda end: _go_on(SEGMENT_TOOL, number=asked.number, cursor=str(end)))


_RUNNERS = {SEARCH_TOOL: _search, READ_TOOL: _read, SEGMENT_TOOL: _segment}


def _decoded(arguments: Any, kind: type[A]) -> A:
    """Lenient where the meaning is plain, such as "12" for 12."""
    if isinstance(arguments, str):
        arguments = msgspec.json.decode(arguments) if arguments.strip() else None
    return msgspec.convert({} if arguments is None else arguments, kind, strict=False)


def _offset(cursor: str | int | None) -> int:
    return position(str(cursor)) if cursor else 0


def _rest(text: str, offset: int) -> str:
    if offset >= len(text):
        raise Refusal("invalidParams", "The cursor lies past the end. Leave it out to read from the start.")
    return text[offset:]


def _cut(text: str, offset: int, room: int, go_on: Callable[[int], str]) -> str:
    """Ends at a line's end if there is one in the page's last quarter, and always leaves something for the next."""
    end = min(offset + room - len(go_on(len(text))), len(text) - 1)
    end = text.rfind("\n", end - (end - offset) // 4, end) + 1 or end
    return text[offset:end] + go_on(end)


def _go_on(tool: str, **arguments: int | str | None) -> str:
    given = {name: value for name, value in arguments.items() if value is not None}
    return f"\n[There is more. To continue, call {tool} with {msgspec.json.encode(given).decode()}]"
