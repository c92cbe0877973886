"""The names of the recall tools, which stubs and summaries point to."""

SEARCH_TOOL = "recall_search"
READ_TOOL = "recall_read"
SEGMENT_TOOL = "recall_segment"
