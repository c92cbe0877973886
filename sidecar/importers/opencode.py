"""opencode's sessions, from its database or from `opencode export`. They are converted to Anthropic's messages."""

import re
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
from pathlib import Path

from sidecar.dialects.content import as_text
from sidecar.dialects.interface import Json
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import (
    INJECTED,
    BadFile,
    anthropic_id,
    fields,
    label,
    moment,
    objects,
    reported,
    required,
    summary_text,
    synthetic,
    text_of,
)
from sidecar_protocol.common import Restart

_DATA_URL = re.compile(r"data:(image/[\w.+-]+|application/pdf);base64,(.*)", re.DOTALL)
_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-")
_HEADER = """SELECT json_object('info',
    json_object('id', id, 'directory', directory, 'title', title, 'revert', json(revert)))
    FROM session WHERE id = ?"""
_MESSAGES = "SELECT id, json_set(data, '$.id', id) FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"


class Opencode:
    name = "opencode"

    @staticmethod
    def recognises(record: Json) -> bool:
        about = fields(record.get("info"))
        return "directory" in about or ("role" in about and "parts" in record)

    def __init__(self, into: Conversation) -> None:
        into.require("anthropic")
        self._into = into
        self._compaction: Json = {}
        self._undone_from: str | None = None
        self._is_undone = False

    def read(self, record: Json) -> None:
        into, about, parts = self._into, required(record, "info"), objects(record.get("parts"))
        if "role" not in about:
            title = label(about.get("title"))
            into.workspace, into.title = label(about.get("directory")), None if _UNTITLED.match(title or "") else title
            self._undone_from = label(fields(about.get("revert")).get("messageID"))
            return
        name = label(about.get("id"))
        self._is_undone |= bool(name) and name == self._undone_from
        into.time = moment(fields(about.get("time")).get("created"))
        into.spool.enter_node(name)
        if self._is_undone:
            into.skip("undone")
        elif compaction := next((part for part in parts if part.get("type") == "compaction"), None):
            self._compaction = compaction
        elif about["role"] == "user":
            self._user([part for part in parts if _blocks(part)])
        elif about.get("summary"):
            self._summary(about, text_of([part for part in parts if part.get("type") == "text"]))
        else:
            into.model = label(about.get("modelID")) or into.model
            for step in _steps(parts):
                self._reply(step, about)

    def _user(self, parts: list[Json]) -> None:
        if parts:
            info = synthetic(INJECTED) if all(part.get("synthetic") for part in parts) else None
            self._into.add({"role": "user", "content": [block for part in parts for block in _blocks(part)]}, info)

    def _summary(self, about: Json, text: str) -> None:
        into, spool = self._into, self._into.spool
        if about.get("error") or not (text and about.get("finish")):
            into.skip("unfinished summary")
            return
        kept = spool.positions(spool.node_named(self._compaction.get("tail_start_id")), spool.leaf)
        into.restart = Restart(kept, manual=self._compaction.get("auto") is False)
        into.add({"role": "user", "content": summary_text(text)}, synthetic(injected.SUMMARY))

    def _reply(self, parts: list[Json], about: Json) -> None:
        into, blocks = self._into, [block for part in parts for block in _blocks(part)]
        if not blocks:
            into.skip("empty reply")
            return
        tokens = fields(next((part for part in parts if part.get("type") == "step-finish"), about).get("tokens"))
        counts = tokens.get("input"), *map(fields(tokens.get("cache")).get, ("read", "write"))
        usage = reported(into.model, *counts, tokens.get("output"), tokens.get("reasoning"), is_split=True)
        into.report(into.add({"role": "assistant", "content": blocks}), usage)
        results = [_result(part) for part in parts if part.get("type") == "tool"]
        # While the reply goes on, a result waits for those before it, so that a later import finds the same order.
        is_done = "completed" in fields(about.get("time"))
        for result in filter(None, results if is_done else takewhile(bool, results)):
            into.add({"role": "user", "content": [result]})


def _steps(parts: list[Json]) -> list[list[Json]]:
    """Older releases kept all the model's calls of a turn in one message."""
    steps: list[list[Json]] = [[]]
    for part in parts:
        if part.get("type") == "step-start" and steps[-1]:
            steps.append([])
        steps[-1].append(part)
    return steps


def _blocks(part: Json) -> list[Json]:
    match part.get("type"):
        case "text" if part.get("text") and not part.get("ignored"):
            return [{"type": "text", "text": part["text"]}]
        case "reasoning" if part.get("text"):
            signature = fields(fields(part.get("metadata")).get("anthropic")).get("signature")
            return [{"type": "thinking", "thinking": as_text(part["text"]), "signature": as_text(signature)}]
        case "tool" if (state := fields(part.get("state"))).get("status") != "pending":
            call = {
                "id": anthropic_id(part.get("callID")),
                "name": part.get("tool"),
                "input": fields(state.get("input")),
            }
            return [{"type": "tool_use"} | call]
        case "file" if found := _DATA_URL.fullmatch(text_of(part.get("url"))):
            source = {"type": "base64", "media_type": found[1], "data": found[2]}
            return [{"type": "image" if found[1].startswith("image") else "document", "source": source}]
    return []


def _result(part: Json) -> Json | None:
    state, result = fields(part.get("state")), {"type": "tool_result", "tool_use_id": anthropic_id(part.get("callID"))}
    if state.get("status") == "error":
        return result | {"content": as_text(state.get("error")), "is_error": True}
    output = as_text(state.get("output"))
    files = [block for each in objects(state.get("attachments")) for block in _blocks(each)]
    content = [{"type": "text", "text": output}, *files] if files else output
    return result | {"content": content} if state.get("status") == "completed" else None


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def sessions_in(path: Path) -> list[tuple[str, str | None]]:
    """Each session's id and, unless it is a sub-agent's, its folder."""
    with _opened(path) as database:
        query = "SELECT cast(id AS TEXT), iif(parent_id IS NULL, directory, NULL) FROM session ORDER BY time_created"
        return database.execute(query).fetchall()


def exported(path: Path, session_id: str) -> Generator[str, None, None]:
    """Yields a session as JSON Lines, with the records of `opencode export`."""
    with _opened(path) as database:
        database.execute("BEGIN")
        yield from (f"{header}\n" for (header,) in database.execute(_HEADER, (session_id,)))
        for message_id, about in database.execute(_MESSAGES, (session_id,)):
            parts = ",".join(str(part) for (part,) in database.execute(_PARTS, (message_id,)))
            yield f'{{"info":{about},"parts":[{parts}]}}\n'


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise BadFile(f"the SQLite database cannot be read as opencode's: {error}") from None
