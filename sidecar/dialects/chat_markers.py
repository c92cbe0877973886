"""Places cache markers in a Chat Completions request, for a gateway that hands them on to Claude."""

from msgspec import Raw
from msgspec.json import decode, encode
from msgspec.structs import replace

from sidecar.dialects import markers
from sidecar.dialects.content import as_parts
from sidecar.dialects.interface import Parts


def with_markers(parts: Parts) -> Parts:
    """Marks the places that the `anthropic` dialect marks. A host that has markers of its own gets none."""
    entries = [*parts.preamble, *parts.head, *parts.entries]
    has_own = markers.frame_markers(parts.frame) or any(
        markers.markers_in(entry.decoded()) for entry in entries if entry.may_be_marked
    )
    if has_own:
        return parts
    head_start, body_start = len(parts.preamble), len(parts.preamble) + len(parts.head)
    reply = max((at for at, entry in enumerate(entries) if entry.is_reply), default=0)
    last_summary = body_start - 2  # The ledger follows it, and changes at every rewrite.
    system = max((at for at, entry in enumerate(parts.preamble) if entry.kind == "system"), default=-1)
    for place in {len(entries) - 1, reply - 1, last_summary if last_summary >= head_start else -1, system}:
        for at in range(place, -1, -1):
            if marked := _marked(entries[at].raw):
                entries[at] = replace(entries[at], raw=marked)
                break
    return replace(
        parts, preamble=entries[:head_start], head=entries[head_start:body_start], entries=entries[body_start:]
    )


def _marked(raw: Raw) -> Raw | None:
    """Marks the last text part. None for a message that has no text."""
    message = decode(raw)
    if message["role"] == "tool":  # A part's marker would end up inside the `tool_result`, which Anthropic refuses.
        return Raw(encode(message | markers.DEFAULT))
    content = list(as_parts(message.get("content")))
    for at in reversed(range(len(content))):
        if content[at].get("type") == "text" and str(content[at].get("text") or "").strip():
            content[at] = content[at] | markers.DEFAULT
            return Raw(encode(message | {"content": content}))
    return None
