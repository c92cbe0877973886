"""Evicts images and documents, oldest first, when a request has too many bytes or too many images."""

import math
from collections import defaultdict

from msgspec.json import encode

from sidecar.dialects.interface import Edit
from sidecar.dialects.media import image_limit
from sidecar.draft import Draft
from sidecar.history.items import Entry, Media

# The host adds its own fields, and may escape text that we count as UTF-8.
_NEAR_THE_LIMIT = 0.94
_FOR_ROOM = "to make room"
_NEARLY_DUE = 0.75  # Half-way from where an eviction ends to the limit.


def body_limit(draft: Draft) -> int:
    limits = draft.options.max_body_bytes, draft.rules.facts.provider_body_bytes, draft.session.limits.body_bytes
    return min(limit for limit in limits if limit)


def body_size(draft: Draft) -> int:
    frame, history = draft.session.frame, draft.history
    closing = len(encode(draft.dialect.user_message(draft.closing))) + 1 if draft.closing else 0
    return history.size + len(history.entries) + len(frame.system) + len(frame.tools) + closing


def media_note(media: Media, item_id: int, why: str = _FOR_ROOM) -> str:
    return f"[{media.kind.capitalize()} removed {why}; the original is in item {item_id}.]"


def evict(draft: Draft, *, is_free: bool = False) -> None:
    """Evicts down to half of a limit, so that it is rare, and sooner if no cache is lost.

    The newest media go only if they cannot fit.
    """
    limit, size = body_limit(draft), body_size(draft)
    too_big = size > limit * (_NEARLY_DUE if is_free else _NEAR_THE_LIMIT)
    if not (too_big or draft.history.images):
        return
    holders = [entry for entry in draft.history.messages if any(item.media for item in entry.items)]
    places = [(e, part, at, m) for e in holders for part, item in enumerate(e.items) for at, m in enumerate(item.media)]
    most, images = _most_images(draft, [media for *_, media in places]), draft.history.images
    too_many = images > most * (_NEARLY_DUE if is_free else 1)
    if not too_big and not too_many:
        return
    pinned, why = draft.history.pinned, _FOR_ROOM if most else "because the model takes none"
    notes: defaultdict[int, defaultdict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for entry, part, at, media in sorted(places, key=lambda place: place[0].id in pinned):
        slack = 1 if entry.id in pinned or _is_unanswered(draft, entry) else 0.5
        counted = media.kind == "image"
        if (too_big and size > limit * slack) or (too_many and counted and images > most * slack):
            notes[entry.id][part][at] = media_note(media, entry.id, why if counted else _FOR_ROOM)
            size, images = size - media.size + len(notes[entry.id][part][at]) + 30, images - counted
    reason = f"the body nears its limit of {limit:,} bytes" if too_big else f"a request may hold {most} images"
    with draft.reducing("evict_images", reason):
        for entry in holders:
            if entry.id in notes:
                draft.edit(entry, {part: Edit(evict=each) for part, each in notes[entry.id].items()}, "cleaned")


def _most_images(draft: Draft, media: list[Media]) -> float:
    limits = image_limit(draft.rules.facts, media), draft.session.limits.images
    return min((limit for limit in limits if limit is not None), default=math.inf)


def _is_unanswered(draft: Draft, entry: Entry) -> bool:
    last_reply = next((each for each in reversed(draft.history.entries) if each.is_reply), None)
    return last_reply is None or entry.id > last_reply.id
