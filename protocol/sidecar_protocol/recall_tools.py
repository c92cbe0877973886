"""The agent's recall tools as a model sees them. They are part of every request, so each word costs."""

from typing import Any, NamedTuple

SEARCH_TOOL = "recall_search"
READ_TOOL = "recall_read"
SEGMENT_TOOL = "recall_segment"


class Tool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


def _schema(required: list[str], **properties: tuple[str, str]) -> dict[str, Any]:
    described = {name: {"type": kind, "description": text} for name, (kind, text) in properties.items()}
    return {"type": "object", "properties": described, "required": required, "additionalProperties": False}


_CURSOR = ("string", "To continue a long answer: the cursor that it ended with.")

TOOLS = (
    Tool(
        SEARCH_TOOL,
        "Search this whole conversation, including messages and tool output that were summarized or cut from your "
        "context. Use it to find an earlier detail before guessing or redoing work. Returns the best passages, with "
        f"item numbers for {READ_TOOL}.",
        _schema(
            ["query"],
            query=("string", "A few words, an exact phrase, an identifier or a path. No operators or regex."),
            limit=("integer", "Most hits to return. Default 5."),
        ),
    ),
    Tool(
        READ_TOOL,
        "Read the original text of earlier messages and tool results, by the item number that a summary, a stub or "
        "a search hit gives. Files may have changed since.",
        _schema(
            ["item"],
            item=("integer", "The item to read, or the first of a range."),
            to_item=("integer", "The last item of the range, inclusive."),
            cursor=_CURSOR,
        ),
    ),
    Tool(
        SEGMENT_TOOL,
        "Read the record of one summarized stretch of this conversation: files, errors, summary and messages. "
        "Without a number, lists the segments with their keywords.",
        _schema([], number=("integer", "The segment's number."), cursor=_CURSOR),
    ),
)
