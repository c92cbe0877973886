"""Points our own messages at the session's files, after a fork or after its folder was copied or moved."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from sidecar.draft import Draft
from sidecar.history import events as ev
from sidecar.history.items import REDACTED
from sidecar.history.state import History, Ledger

_LOG = "updates.jsonl"
_FILES = r"updates\.jsonl|compaction[/\\]INDEX\.md"
_FOLDER = rf" ((?:/|[A-Za-z]:\\|\\\\)[^\n]{{0,4096}}?)(?:{_FILES})"
_IN_HEAD = re.compile(rf"[^/\\]{{0,80}}originals[^/\\]{{0,80}}?{_FOLDER}")
_IN_POINTER = re.compile(rf'item (\d+) \("id":\1 in{_FOLDER}\)')


def point_at_own_files(draft: Draft, reason: str) -> None:
    """Replaces any other folder that the head and the stubs send the agent to. One that was redacted stays so."""
    folders = {each for each in _named_folders(draft.history) if REDACTED not in each}
    folders.discard(_folder_of(draft.rules.log_path))
    if not (folders and draft.rules.log_path):
        return
    own = _in_json(_folder_of(draft.rules.log_path))
    # Only at the start of a path, or a folder that was moved into another would grow each time.
    former = re.compile(rb"(?<= )(?:%b)(?=updates|compaction)" % b"|".join(re.escape(_in_json(f)) for f in folders))

    def moved(json: bytes | Raw) -> bytes:
        return former.sub(lambda _: own, bytes(json))

    history = draft.history
    with draft.reducing(reason, "the session's files are in another folder now"):
        for entry in (*history.preamble, *history.entries):
            if not entry.is_intact and (json := moved(entry.raw)) != bytes(entry.raw):
                draft.replace(entry.id, msgspec.json.decode(json), entry.form)
    ledger = msgspec.json.decode(moved(msgspec.json.encode(history.ledger)), type=Ledger)
    head = []
    for entry in history.head:
        message = draft.own(msgspec.json.decode(moved(entry.raw)))
        growth = message.tokens - draft.cost(entry.items)
        head.append(ev.OwnMessage(entry.id, message.message, entry.tokens + growth))
    if head:
        draft.emit(ev.Headed(ledger, tuple(head), None, history.head_is_squeezed), ev.Rewritten(reason, head=True))


def _named_folders(history: History) -> Iterator[str]:
    for entry in history.head[-1:]:
        last_line = entry.text_of("user").rpartition("\n")[0].rpartition("\n")[2]  # Before the closing tag.
        if found := _IN_HEAD.match(last_line):
            yield found[1]
    for entry in history.entries:
        for item in () if entry.is_intact else entry.items:
            pointers = _IN_POINTER.findall(item.text) if _LOG in item.text else ()
            yield from (folder for number, folder in pointers if number == str(entry.id))


def _folder_of(log_path: str) -> str:
    return log_path.removesuffix(_LOG)


def _in_json(text: str) -> bytes:
    return msgspec.json.encode(text)[1:-1]
