"""The ladder of suspects: what may have made a provider refuse a history, and how a request does without each."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from msgspec.json import decode
from msgspec.structs import replace

from sidecar.compaction.head import shown_pins, write_head
from sidecar.compaction.levels import task_of
from sidecar.dialects.interface import Edit
from sidecar.dialects.provider_errors import Complaint, Suspect
from sidecar.draft import Draft
from sidecar.engine import learned, reasoning
from sidecar.engine.repair import clean_again, mend, remove_fields
from sidecar.engine.results import as_notice
from sidecar.history import injected, ranges, rounds, standing
from sidecar.history.events import Reduced
from sidecar.history.items import Entry, Media
from sidecar.history.state import Ledger
from sidecar.pruning.excerpts import clip
from sidecar.pruning.images import media_note

# The strictest limits for one image that a large provider states.
_LARGE_BYTES, _LARGE_SIDE = 5_000_000, 8000
_LINK_BYTES = 2_000
_QUOTED_ARGUMENTS = 2_000
_WORD = re.compile(r"[\w-]{2,200}")
_ID = re.compile(r"[a-z]{2,12}_[\w-]*\d[\w-]*")
_REFUSED = "because the provider refused it"


class Remedy(NamedTuple):
    """`what` names what the request then does without."""

    suspect: Suspect
    what: str
    apply: Callable[[Draft], None]


class Place(NamedTuple):
    """The entries that an error names, and the attachment in them if it names one."""

    ids: frozenset[int] = frozenset()
    media: Media | None = None


def place_of(draft: Draft, complaint: Complaint) -> Place:
    """Follows the error's path into the request. Without one, it looks for the ids of calls and items."""
    entries, request = draft.history.messages, draft.render(None)
    index, *path = draft.dialect.path_in_error(complaint.text) or (-1,)
    # Where a dialect has no field for the system text, hosts send it as the first message.
    at = int(index) - (request.system is not None and not draft.dialect.system_field)
    if 0 <= at < len(request.messages):
        message = decode(request.messages[at])
        items = set(draft.dialect.parse(message))
        ids = frozenset(entry.id for entry in entries if not items.isdisjoint(entry.items))
        return Place(ids, draft.dialect.media_at(message, tuple(path)))
    quoted = [f'"{word}"'.encode() for word in set(_WORD.findall(complaint.text)) if _ID.fullmatch(word)][:8]
    return Place(frozenset(entry.id for entry in entries if any(each in bytes(entry.raw) for each in quoted)))


def remedies(draft: Draft, complaint: Complaint, place: Place) -> list[Remedy]:
    """The ladder. What the error speaks of comes first, and the place that it names before the whole history."""
    if complaint.is_filtered:
        return _for_filter(draft, place)
    everything = {entry.id for entry in draft.history.messages}
    newest = newest_step(draft)
    ladder = [
        *_at_place(place),
        Remedy("media", "an attachment that looks too large or damaged", partial(_evict, everything, _looks_wrong)),
        Remedy("media", "the newest attachments", partial(_evict, newest, _any)),
        Remedy("media", "the attachments", partial(_evict, everything, _any)),
        Remedy("reasoning", "the model's earlier reasoning", _strip_reasoning),
        Remedy("fields", "the optional fields", partial(_remove_fields, ())),
        Remedy("calls", "the newest tool calls, which are now quoted as text", partial(_flatten, newest)),
        Remedy("calls", "the tool calls, which are now quoted as text", partial(_flatten, everything)),
        Remedy("text", "the newest tool results", partial(_withhold_results, newest)),
        Remedy("text", "the attachments, reasoning, optional fields, tool calls and summaries", _simplify),
    ]
    if "roles" in complaint.suspects:
        ladder.insert(0, Remedy("roles", "neighbouring messages of one role, which are now joined", _alternate))
    if "vision" in complaint.suspects:
        ladder.insert(0, Remedy("vision", "images, which this model does not take", _do_without_images))
    rank = {suspect: at for at, suspect in enumerate(complaint.suspects)}
    ladder.sort(key=lambda remedy: rank.get(remedy.suspect, len(rank)))
    if named := _fields_named(draft, complaint):
        by_name = Remedy("fields", f"the field {', '.join(named)}", partial(_remove_fields, named))
        ladder.insert(0 if complaint.suspects[:1] in ((), ("fields",)) else 1, by_name)
    return [Remedy("calls", "broken or empty parts", clean_again), *ladder]


def apply(draft: Draft, remedy: Remedy) -> None:
    pins, head = shown_pins(draft), draft.history.head
    with draft.reducing("refusal", f"the provider refused a request with {remedy.what}"):
        remedy.apply(draft)
    if shown_pins(draft) != pins and draft.history.head is head:  # A pinned item has lost its text, so it needs a copy.
        write_head(draft, "refusal")
    mend(draft)
    reasoning.unbind(draft)


def _for_filter(draft: Draft, place: Place) -> list[Remedy]:
    """The ladder for a content filter: ever more is withheld, and nothing is quoted. The last rung holds all."""
    history, newest = draft.history, newest_step(draft)
    everything = {entry.id for entry in (*history.preamble, *history.entries)}
    replies = {entry.id for entry in history.entries if entry.is_reply}
    work = replies | {entry.id for entry in history.entries if entry.kind == "tool_result"}
    previous = [entry.id for entry in history.entries if entry.starts_turn][-2:-1]

    def withhold_work(draft: Draft) -> None:
        _withhold_results(work, draft)
        _withhold(replies, draft)

    def withhold_all(draft: Draft) -> None:
        _withhold(everything, draft)
        _withhold_summaries(draft)

    return [
        *(remedy for remedy in _at_place(place) if remedy.suspect != "calls"),
        Remedy("text", "the newest tool results", partial(_withhold_results, newest)),
        Remedy("text", "the messages that got no reply, but for the latest", partial(_withhold, newest - work)),
        Remedy("media", "the newest attachments", partial(_evict, newest, _any)),
        Remedy("text", "the model's newest reply", partial(_withhold, newest & replies)),
        # Some agents put a reply of their own behind a message that was refused.
        Remedy("text", "the user's previous message", partial(_withhold, previous)),
        Remedy("text", "the model's newest reply and what followed it", partial(_withhold, newest)),
        Remedy("reasoning", "the model's earlier reasoning", _strip_reasoning),
        Remedy("media", "the attachments", partial(_evict, everything, _any)),
        Remedy("text", "the tool results", partial(_withhold_results, everything)),
        Remedy("text", "the summaries", _withhold_summaries),
        Remedy("text", "the model's replies and the tool results", withhold_work),
        Remedy("text", "all messages but the user's latest", partial(_withhold, everything)),
        Remedy("text", "the summaries and all messages but the user's latest", withhold_all),
    ]


def _at_place(place: Place) -> Iterator[Remedy]:
    if place.ids:
        is_named = _any if place.media is None else place.media.__eq__
        yield Remedy("media", "an attachment", partial(_evict, place.ids, is_named))
        yield Remedy("calls", "a call or a block, which is now quoted as text", partial(_flatten, place.ids))
        yield Remedy("text", "a message", partial(_withhold, place.ids))


def newest_step(draft: Draft) -> set[int]:
    """The newest reply and all after it: what no accepted request has held."""
    entries = draft.history.entries
    newest = next(rounds.newest_first(entries, draft.spans), None)
    return {entry.id for entry in entries[newest.start if newest else 0 :]}


def latest_words(draft: Draft) -> set[int]:
    """The user's latest message: the task, and the steers since."""
    task = task_of(draft.history)
    first = task.id if task else 0
    return {entry.id for entry in draft.history.entries if entry is task or (entry.steer and entry.id > first)}


def _chosen(draft: Draft, ids: Collection[int]) -> list[Entry]:
    return [entry for entry in (*draft.history.preamble, *draft.history.entries) if entry.id in ids]


def _any(_: Media) -> bool:
    return True


def _looks_wrong(media: Media) -> bool:
    is_unreadable = media.kind == "image" and not media.width and media.size > _LINK_BYTES
    return is_unreadable or media.size > _LARGE_BYTES or max(media.width, media.height) > _LARGE_SIDE


def _evict(ids: Collection[int], is_suspect: Callable[[Media], bool], draft: Draft) -> None:
    for entry in _chosen(draft, ids):
        notes = (
            {at: media_note(media, entry.id, _REFUSED) for at, media in enumerate(item.media) if is_suspect(media)}
            for item in entry.items
        )
        if edits := {part: Edit(evict=each) for part, each in enumerate(notes) if each}:
            draft.edit(entry, edits, "cleaned")


def _do_without_images(draft: Draft) -> None:
    _evict({entry.id for entry in draft.history.messages}, lambda media: media.kind == "image", draft)
    learned.learn(draft, "images", 0, "the provider said that the model takes no images", stated=True)


def _strip_reasoning(draft: Draft) -> None:
    reasoning.strip(draft, list(draft.history.entries), "the provider refused it")


def _fields_named(draft: Draft, complaint: Complaint) -> tuple[str, ...]:
    present = {name for raw in draft.render(None).messages for name in draft.dialect.optional_fields(decode(raw))}
    words = set(_WORD.findall(complaint.text))
    # An error's own body has keys too, and a validator's may quote the whole message.
    in_prose = set(_WORD.findall(re.sub(r"""[\w-]+\\?['"]: ?""", " ", complaint.text)))
    return tuple(sorted(present & in_prose or (present & words if "fields" in complaint.suspects else ())))


def _remove_fields(named: Collection[str], draft: Draft) -> None:
    """Removes those fields or, if none is named, all optional ones but cache markers. Later messages lose them too."""
    entries = [entry for entry in (*draft.history.preamble, *draft.history.entries) if not entry.is_verbatim]
    unmarked = (draft.dialect.without_markers(entry.decoded()) for entry in entries)
    if names := named or {name for message in unmarked for name in draft.dialect.optional_fields(message)}:
        remove_fields(draft, entries, names)
        refused = tuple(sorted({*draft.session.limits.refused_fields, *names}))
        cause = "the provider refused messages with these fields"
        learned.learn(draft, "refused_fields", refused, cause, stated=bool(named))


def _alternate(draft: Draft) -> None:
    if not (draft.facts.strict_roles or draft.dialect.roles_alternate):
        learned.learn(draft, "strict_roles", True, "the provider wants roles to alternate", stated=True)


def _flatten(ids: Collection[int], draft: Draft) -> None:
    """Turns into plain text the rounds that hold these entries, and the unknown blocks of the others."""
    entries = list(draft.history.entries)
    for each in rounds.newest_first(entries, draft.spans):
        members = entries[each.start : each.end]
        if any(entry.id in ids for entry in members):
            _flatten_round(draft, members, each.exchanges)
    for entry in _chosen(draft, ids):
        if entry.kind == "user" and entry.form != "notice":
            unknown = {part: Edit(item.text) for part, item in enumerate(entry.items) if item.text}
            if (plain := draft.dialect.edit(entry.decoded(), unknown)) != entry.decoded():
                draft.replace(entry.id, plain, "cleaned" if entry.is_intact else entry.form)


def _flatten_round(
    draft: Draft, members: Sequence[Entry], exchanges: Sequence[rounds.Exchange], withheld: Collection[int] = ()
) -> None:
    """Of the replies in `withheld`, neither the text nor the arguments are quoted."""
    answers = {(each.answerer.id, each.part): each for each in exchanges if each.answerer}
    for entry in members:
        if entry.is_reply:
            text = entry.text_of("assistant")
            text = _note(entry) if text.strip() and entry.id in withheld else text
            plain = draft.dialect.assistant_message(text) if text.strip() else None
            if plain != entry.decoded():
                draft.replace(entry.id, plain, "notice")
            continue
        edits = {}
        for part, item in enumerate(entry.items):
            if asked := answers.get((entry.id, part)):
                arguments = _note(asked.asker) if asked.asker.id in withheld else asked.call.arguments
                call = f"{asked.call.name} {clip(arguments, _QUOTED_ARGUMENTS)}"
                notes = "".join(media_note(media, entry.id, "with its call") for media in item.media)
                edits[part] = Edit(as_notice(item, asked.asker.id, call, "Result") + notes, remove=True)
        draft.edit(entry, edits, "notice")


def _note(entry: Entry) -> str:
    return f"[Removed {_REFUSED}; the original is in item {entry.id}.]"


def _withhold_results(ids: Collection[int], draft: Draft) -> None:
    for entry in _chosen(draft, ids):
        results = [at for at, item in enumerate(entry.items) if item.kind == "tool_result"]
        _withhold_parts(draft, entry, dict.fromkeys(results, ()))


def _withhold(ids: Collection[int], draft: Draft) -> None:
    """Puts a note in place of these entries. The user's latest message, the system text and rule files stay."""
    _withhold_results(ids, draft)
    latest, in_force = latest_words(draft), standing.in_force(draft.history)
    for entry in _chosen(draft, ids):
        rules = [block for block in standing.blocks_of(entry) if standing.place(block) in in_force]
        is_system = entry.kind == "system" and not entry.is_verbatim and entry.synthetic != injected.REMINDER
        if entry.is_reply or entry.id in latest or is_system or any(block.part is None for block in rules):
            continue
        if not (rules or entry.kind == "tool_result") and (entry.is_verbatim or entry.id < 0):
            draft.remove([entry])
        else:
            said = [at for at, item in enumerate(entry.items) if item.kind != "tool_result" and not item.verbatim]
            _withhold_parts(draft, entry, {at: [block.text for block in rules if block.part == at] for at in said})
    entries = list(draft.history.entries)
    for each in rounds.newest_first(entries, draft.spans):
        members = entries[each.start : each.end]
        if any(entry.is_reply and entry.id in ids for entry in members):
            _flatten_round(draft, members, each.exchanges, ids)
    if any(entry.id in ids for entry in draft.history.head):
        write_head(draft, "refusal", most=0)


def _withhold_parts(draft: Draft, entry: Entry, kept: Mapping[int, Sequence[str]]) -> None:
    """Puts a note in place of each part in `kept`, but for the texts given there."""
    edits = {}
    for at, texts in kept.items():
        item = entry.items[at]
        rest = reduce(lambda text, each: text.replace(each, ""), [*texts, _note(entry)], item.text)
        notes = {index: media_note(media, entry.id, _REFUSED) for index, media in enumerate(item.media)}
        if rest.strip() or notes:
            edits[at] = Edit("\n\n".join([*texts, _note(entry)]) if rest.strip() else None, evict=notes)
    if edits and entry.id > 0:
        draft.edit(entry, edits, "cleared")


def _withhold_summaries(draft: Draft) -> None:
    """Empties the summaries and the ledger. If they were only hidden, the next compaction would show them again."""
    history, before, note = draft.history, draft.predicted, f"[Removed {_REFUSED}.]"
    if not history.head:
        return
    emptied = tuple(
        replace(each, text=note, tokens=draft.rules.count(note), known_facts=(), open_questions=())
        for each in history.summaries
    )
    sources = ranges.union(*(each.source_ids for each in history.summaries if each.text != note))
    draft.keep_head(Ledger(), emptied)
    write_head(draft, "refusal")
    if sources:
        draft.emit(Reduced("refusal", "the provider refused their summary", before, draft.predicted, sources))


def _simplify(draft: Draft) -> None:
    """All at once, for a history with several faults, or with one in a summary."""
    everything = {entry.id for entry in draft.history.messages}
    _evict(everything, _any, draft)
    _flatten(everything, draft)
    _remove_fields((), draft)
    _withhold({entry.id for entry in draft.history.head}, draft)
