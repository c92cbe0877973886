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
    if entries and entries[0].is_reply and not _stay_apart(None, entries[0], parts, facts):
        entries.insert(0, _BRIDGE)
    messages: list[Raw] = []
    reply: _Turn = []  # All of it, also where it goes out as several messages.
    for turn in _turns(entries, parts, facts):
        if turn[0].is_reply:
            messages.append(_reply(turn, facts.needs_thought_signatures, parts))
            reply += turn
        else:
            messages.append(_user_turn(turn, reply))
            reply = []
    if not moved:
        return Request(messages, system_of(parts.frame))
    system = [*system_parts(decode(parts.frame.system)), *(part for e in moved for part in parts_of(e.decoded()))]
    return Request(messages, Raw(encode({"parts": system})))


def _moves_to_system(entry: Entry) -> bool:
    """The system instruction can hold only text. Any other system message goes in the user's role."""
    return entry.kind == "system" and not any(item.verbatim or item.media for item in entry.items)


def _stay_apart(before: Entry | None, entry: Entry, parts: Parts, facts: ModelFacts) -> bool:
    return not facts.strict_roles and parts.were_neighbours(before, entry)


def _turns(entries: Sequence[Entry], parts: Parts, facts: ModelFacts) -> list[_Turn]:
    turns: list[_Turn] = []
    before = None
    for entry in entries:
        has_same_role = before is not None and before.is_reply == entry.is_reply
        if has_same_role and (entry.kind == "tool_result" or not _stay_apart(before, entry, parts, facts)):
            turns[-1].append(entry)
        else:
            turns.append([entry])
        before = entry
    return turns


def _reply(turn: _Turn, needs_signature: bool, parts: Parts) -> Raw:
    is_as_given = parts.as_given is not None and len(turn) == 1 and turn[0].form in ("original", "revised")
    signs = needs_signature and not is_as_given and any(entry.calls for entry in turn)
    if len(turn) == 1 and not signs:
        return turn[0].raw
    message = _joined(turn, "model")
    signed = with_signed_call(message["parts"]) if signs else message["parts"]
    return turn[0].raw if len(turn) == 1 and signed is message["parts"] else Raw(encode(message | {"parts": signed}))


def _user_turn(turn: _Turn, reply: _Turn) -> Raw:
    places = _places(turn, reply)
    if len(turn) == 1 and turn[0].kind != "system" and places == sorted(places):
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
