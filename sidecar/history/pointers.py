"""The names of the recall tools, and how a stub says where its original is."""

SEARCH_TOOL = "recall_search"
READ_TOOL = "recall_read"
SEGMENT_TOOL = "recall_segment"


def pointer(item_id: int, log: str = "") -> str:
    """Says where to read an item: with the recall tool or, for an agent that lacks it, in the file `log`."""
    return f'item {item_id} ("id":{item_id} in {log})' if log else f"{READ_TOOL} item {item_id}"
