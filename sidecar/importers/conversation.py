"""A conversation as read so far: its messages, dialect and model. The reader of each format writes here."""

from collections import Counter
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import replace

from sidecar.dialects.interface import BadMessage, Json
from sidecar.dialects.registry import dialect_named
from sidecar.importers.records import BadRecord, label
from sidecar.importers.spool import Spool
from sidecar_protocol.common import DialectName, MessageInfo, Reported, Restart

DIALECTS: tuple[DialectName, ...] = get_args(DialectName)
FORMATS = {
    "claude-code": "Claude Code log",
    "codex": "Codex log",
    "gemini-cli": "Gemini CLI log",
    "opencode": "opencode session",
    "pi": "pi log",
    "qwen-code": "Qwen Code log",
    "messages": "list of messages",
    "request": "request body",
    "session": "session export",
}
"""By the name in `--json`, which is public: the words for people."""
AGENTS = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini-cli": "gemini",
    "opencode": "opencode",
    "pi": "pi",
    "qwen-code": "qwen",
}
"""The program that writes each format, which is how `sidecar run` names an agent too."""
_MOST_REASONS = 40


class Conversation:
    def __init__(self, dialect: DialectName | None = None, path: Path | None = None) -> None:
        self.spool = Spool()
        self.path = path
        """Some agents keep a part of a conversation in other files nearby."""
        self.format = ""
        self.line = 1
        """Of the record being read."""
        self.time: float | None = None
        """Of the same record, in seconds since 1970."""
        self.is_whole = True
        """False inside an array or a request body, which means nothing until it has been read to its end."""
        self.dialects: list[DialectName] = [dialect] if dialect else list(DIALECTS)
        """Those that allow every message so far, the likeliest first."""
        self.model: str | None = None
        self.window: int | None = None
        self.max_output: int | None = None
        self.largest_prompt = 0
        self.caches_for_an_hour = False
        """Whether the log shows writes to Anthropic's one-hour cache."""
        self.compactions = 0
        """How many the agent made itself."""
        self.restart: Restart | None = None
        """A compaction that the next message will tell of. It names the kept messages by their positions."""
        self.agent: str | None = None
        self.title: str | None = None
        self.workspace: str | None = None
        self.frame: Json = {}
        """`system` and `tools`, where the file has them apart from the messages."""
        self.frame_position: int | None = None
        """In a log, that of the message before the frame's last change."""
        self.warnings: list[str] = []
        self.damaged = 0
        """How many of the skipped records could not be read."""
        self._skipped: Counter[str] = Counter()

    def close(self) -> None:
        self.spool.close()

    @property
    def dialect(self) -> DialectName:
        return self.dialects[0]

    @property
    def skipped(self) -> dict[str, int]:
        """Counts by reason, the largest first."""
        return dict((self._skipped + Counter({"on an abandoned branch": self.spool.count_off_branch()})).most_common())

    def add(self, message: Json, info: MessageInfo | None = None) -> int:
        """Checks and appends a message, and returns its position in the spool."""
        self.check(message)
        if self.time or self.restart:
            info = info or MessageInfo()
            info = replace(info, time=info.time or self.time, restart=info.restart or self.restart)
        self.restart = None
        self.compactions += bool(info and info.restart)
        self.caches_for_an_hour |= bool(info and info.usage and info.usage.cache_write_hour)
        return self.spool.add(message, info, self.line)

    def replace(self, position: int, message: Json) -> None:
        self.check(message)
        self.spool.replace(position, message)

    def skip(self, reason: Any, count: int = 1) -> None:
        """Counts skipped records. `reason` is often the record's own `type`, so its length and variety are bounded."""
        name = (label(reason) or "untyped")[:60]
        self._skipped[name if name in self._skipped or len(self._skipped) < _MOST_REASONS else "other"] += count

    def skip_damaged(self, reason: str) -> None:
        self.damaged += 1
        self.skip(reason)

    def require(self, dialect: DialectName) -> None:
        if dialect not in self.dialects:
            raise BadRecord(f"a {FORMATS[self.format]} is read as {dialect}, and is not converted to {self.dialect}")
        self.dialects = [dialect]

    def prefer(self, dialect: DialectName) -> None:
        self.dialects.sort(key=lambda each: each != dialect)

    def report(self, position: int, usage: Reported | None) -> None:
        """Gives a reply its usage. The largest prompt that the provider took is a lower bound for the window."""
        if usage:
            self.spool.set_usage(position, usage)
            self.largest_prompt = max(self.largest_prompt, usage.input)

    def set_frame(self, system: Any, tools: list[Json]) -> None:
        if (frame := {"system": system or None, "tools": tools or None}) != self.frame:
            self.frame, self.frame_position = frame, self.spool.last_position

    def check(self, message: Json) -> None:
        """Narrows the dialects to those that allow the message. Raises `BadRecord` if none does."""
        allowing = [name for name in self.dialects if not _fault(name, message)]
        if not allowing:
            faults = {name: _fault(name, message) for name in self.dialects}
            meant = "openai-responses" if "role" not in message and "openai-responses" in faults else self.dialect
            problem = f"not a message{f' in {meant}' if len(faults) == 1 else ''}: {faults[meant]}"
            other = next((name for name in DIALECTS if not _fault(name, message)), None)
            raise BadRecord(f"{problem}. It looks like {other}" if other else problem)
        self.dialects = allowing


def _fault(dialect: DialectName, message: Json) -> str | None:
    try:
        dialect_named(dialect).check(message)
    except BadMessage as bad:
        return f"{bad.field} {bad}"
    return None
