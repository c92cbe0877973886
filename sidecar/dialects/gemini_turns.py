"""Puts a Gemini request together: neighbours of one role become one turn, and a round's results share one."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from msgspec import Raw
from msgspec.json import decode, encode

from sidecar.dialects.base import system_of
from sidecar.dialects.gemini_parts import is_result, parts_of, with_signed_call
from sidecar.dialects.interface import Json, Parts, Request
from sidecar.dialects.models import ModelFacts
from sidecar.history.items import Entry, Item

_Turn = list[Entry]


def _user_text(text: str) -> Entry:
    return Entry(0, Raw(encode({"role": "user", "parts": [{"text": text}]})), 0, items=(Item("user"),))


_BRIDGE = _user_text("Continue.")


def system_parts(system: Any) -> Any:
    """The parts of a system instruction in any form that the SDKs take: a text, a part, a list, or a message."""
    if isinstance(system, dict) and "text" not in system:
        system = system.get("parts")
    listed = system if isinstance(system, list) else [] if system in (None, "") else [system]
    return [{"text": each} if isinstance(each, str) else each for each in listed]


def render(parts: Parts, facts: ModelFacts) -> Request:
    moved = [entry for entry in parts.preamble if _moves_to_system(entry)]
    entries = [*(entry for entry in parts.preamble if not _moves_to_system(entry)), *parts.head, *parts.entries]
    if parts.closing:
        entries.append(_user_text(parts.closing))
    if entries and entries[0].is_reply and not parts.were_neighbours(None, entries[0]):
        entries.insert(0, _BRIDGE)
    turns = _turns(entries, parts)
    messages = [
        _reply(turn, facts.needs_thought_signatures, parts) if turn[0].is_reply else _user_turn(turn, before, parts)
        for before, turn in zip([[], *turns], turns, strict=False)
    ]
    if not moved:
        return Request(messages, system_of(parts.frame))
    system = [*system_parts(decode(parts.frame.system)), *(part for e in moved for part in parts_of(e.decoded()))]
    return Request(messages, Raw(encode({"parts": system})))


def _moves_to_system(entry: Entry) -> bool:
    """The system instruction can hold only text. Any other system message goes in the user's role."""
    return entry.kind == "system" and not any(item.verbatim or item.media for item in entry.items)


def _turns(entries: Sequence[Entry], parts: Parts) -> list[_Turn]:
    turns: list[_Turn] = []
    before = None
    for entry in entries:
        has_same_role = before is not None and before.is_reply == entry.is_reply
        if has_same_role and (entry.kind == "tool_result" or not parts.were_neighbours(before, entry)):
            turns[-1].append(entry)
        else:
            turns.append([entry])
        before = entry
    return turns


def _is_as_given(turn: _Turn, parts: Parts) -> bool:
    return parts.as_given is not None and len(turn) == 1 and turn[0].form in ("original", "revised")


def _reply(turn: _Turn, needs_signature: bool, parts: Parts) -> Raw:
    signs = needs_signature and not _is_as_given(turn, parts) and any(entry.calls for entry in turn)
    if len(turn) == 1 and not signs:
        return turn[0].raw
    message = _joined(turn, "model")
    signed = with_signed_call(message["parts"]) if signs else message["parts"]
    return turn[0].raw if len(turn) == 1 and signed is message["parts"] else Raw(encode(message | {"parts": signed}))


def _user_turn(turn: _Turn, before: _Turn, parts: Parts) -> Raw:
    places = _places(turn, before)
    if len(turn) == 1 and turn[0].kind != "system" and (places == sorted(places) or _is_as_given(turn, parts)):
        return turn[0].raw
    message = _joined(turn, "user")
    results = sorted(zip(places, filter(is_result, message["parts"]), strict=True), key=lambda pair: pair[0])
    others = [part for part in message["parts"] if not is_result(part)]
    return Raw(encode(message | {"parts": [*(part for _, part in results), *others]}))


def _places(turn: _Turn, reply: _Turn) -> list[int]:
    """For each result, the place of its call. Results must be in that order where ids are missing or ignored."""
    if all(entry.kind != "tool_result" for entry in turn):
        return []
    asked: defaultdict[str | None, deque[int]] = defaultdict(deque)
    for place, call in enumerate(call for entry in reply for call in entry.calls):
        asked[call.id].append(place)
    ids = (item.call_id for entry in turn for item in entry.items if item.kind == "tool_result")
    return [asked[each].popleft() if asked[each] else 0 for each in ids]


def _joined(turn: _Turn, role: str) -> Json:
    originals = [entry.decoded() for entry in turn]
    fields = {key: value for message in originals for key, value in message.items()}
    return fields | {"role": role, "parts": [part for message in originals for part in parts_of(message)]}
