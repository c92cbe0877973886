"""The messages of real sessions, as their agents stored them."""

from tests.support.places import shared_records


def claude_code():
    records = shared_records("transcripts/native/claude-code.jsonl.xz")
    return [record["message"] for record in records if record["type"] in ("user", "assistant")]


def codex():
    records = shared_records("transcripts/native/codex.jsonl.xz")
    return [record["payload"] for record in records if record["type"] == "response_item"]
