"""The lines of `sidecar export --format session`: a header, then each message with its marks."""

from typing import Any

import msgspec
from msgspec.structs import replace

from sidecar.dialects.interface import Json
from sidecar.history import ranges
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import BadRecord, label
from sidecar_protocol.common import DialectName, MessageInfo, Model, Wire

VERSION = 1
_TAG = "sidecar_session"


class Header(Wire, frozen=True, tag=_TAG):
    version: int
    dialect: DialectName
    model: Model
    title: str | None = None
    workspace: str | None = None
    system: Any = None
    agent: str | None = None


class Line(Wire, frozen=True):
    message: Json
    info: MessageInfo | None = None


class Exported:
    name = "session"

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") == _TAG

    def __init__(self, into: Conversation) -> None:
        self._into = into
        self._has_header = False

    def read(self, record: Json) -> None:
        try:
            if self._has_header:
                line = msgspec.convert(record, Line)
                self._into.add(line.message, self._by_position(line.info))
            else:
                self._header(record)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise BadRecord(f"not a line of a session export: {error}") from None

    def _by_position(self, info: MessageInfo | None) -> MessageInfo | None:
        """The spool takes a restart's kept messages by position, and here positions have no gaps."""
        if not (info and info.restart):
            return info
        own = self._into.spool.last_position + 1
        distances = ranges.clipped(info.restart.kept, 1, own - 1)
        return replace(info, restart=replace(info.restart, kept=ranges.union((own - b, own - a) for a, b in distances)))

    def _header(self, record: Json) -> None:
        if record.get("version") != VERSION:
            raise BadRecord(f"this release reads only version {VERSION} of the session export")
        into, header = self._into, msgspec.convert(record, Header)
        self._has_header = True
        into.require(header.dialect)
        into.model, into.title, into.workspace = label(header.model.name), label(header.title), label(header.workspace)
        into.window, into.max_output = header.model.context_window, header.model.max_output_tokens
        into.agent = label(header.agent)
        if header.system is not None:
            into.frame["system"] = header.system
