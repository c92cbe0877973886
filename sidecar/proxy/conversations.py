"""What the proxy remembers of the conversations that have passed through it lately."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Raw, Struct

from sidecar.dialects import markers
from sidecar.dialects.fingerprints import TELLING_CHARS, Fingerprint, common_prefix, fingerprint_of
from sidecar.history.state import NULL, Frame
from sidecar.proxy.credentials import Withheld
from sidecar.proxy.requests import ModelRequest, Name
from sidecar_client._replies import Reply
from sidecar_protocol import DialectName, Model, Usage

_MOST_CONVERSATIONS = 48


class Prepared(Struct, frozen=True):
    """A `PrepareResult` whose messages stay JSON."""

    messages: list[Raw]
    usage: Usage
    revision: int
    system: Raw = NULL


@dataclass(eq=False)
class Conversation:
    """`last` is its newest step, without the array. The daemon made `prepared` of the array with `fingerprints`.

    `smaller_model` is one that a single request has asked for, and that the next must confirm.
    """

    session_id: str
    dialect: DialectName
    name: Name | None
    parent_id: str | None = None
    opened_as: tuple[Model, bool] | None = None
    last: ModelRequest | None = None
    withheld: Withheld = field(default_factory=Withheld)
    fingerprints: list[Fingerprint] = field(default_factory=list)
    prepared: Prepared | None = None
    system_fingerprints: list[Fingerprint] = field(default_factory=list)
    smaller_model: Model | None = None
    has_tools: bool = False
    replies: deque[Reply] = field(default_factory=lambda: deque(maxlen=2))
    side_reply: Reply | None = None

    def begin(self, request: ModelRequest, withheld: Withheld) -> None:
        """Comes before the daemon is asked, which may call for a summary before it answers."""
        self.last, self.withheld, self.has_tools = replace(request, messages=[]), withheld, request.has_tools

    def is_plainly_continued_by(self, request: ModelRequest) -> bool:
        """Whether the request is the last one again, or that with the model's reply and more."""
        known = len(self.fingerprints)
        return (
            known > 0
            and request.has_tools >= self.has_tools
            and (
                request.name is not None or request.has_reply or request.system_fingerprints == self.system_fingerprints
            )
            and request.fingerprints[:known] == self.fingerprints
            and (len(request.fingerprints) == known or request.fingerprints[known].is_reply)
        )

    def doubts_smaller_model(self, request: ModelRequest, model: Model) -> bool:
        """Whether to hold back a smaller budget. It may be for one question only, and would compact the session."""
        is_smaller = self.opened_as is not None and _budget(model) < _budget(self.opened_as[0])
        doubts = is_smaller and model != self.smaller_model and request.ends_in_prompt
        self.smaller_model = model if doubts else None
        return doubts

    def may_be_restarted_by(self, request: ModelRequest) -> bool:
        newest_reply = next((each for each in reversed(self.fingerprints) if each.is_reply), None)
        return newest_reply in request.fingerprints or self.wrote_summary_in(request)

    def wrote_summary_in(self, request: ModelRequest) -> bool:
        """Whether the array opens with the answer to a side request, as it does after an agent's own compaction."""
        lines = self.side_reply.text.strip().splitlines() if self.side_reply else []
        line = max(lines[len(lines) // 2 :], key=len, default="").strip()
        return len(line) >= TELLING_CHARS and line in request.opening_text

    def called_with(self, *texts: str) -> bool:
        """Whether a tool call in a recent reply holds all these texts."""
        return any(all(_letters(text) in _letters(reply.calls) for text in texts) for reply in self.replies)

    def without_daemon(self, request: ModelRequest, scrub: Callable[[Raw], Raw]) -> bytes | None:
        """The body of the last prepared request plus what is new. None if the array has left that request behind."""
        shared = common_prefix(self.fingerprints, request.fingerprints)
        taken_back = self.fingerprints[shared:]
        if self.prepared is None or not shared:
            return None
        kept = self.prepared.messages[: len(self.prepared.messages) - len(taken_back)]
        if list(map(fingerprint_of, self.prepared.messages[len(kept) :])) != taken_back:
            return None
        system = self.prepared.system
        if request.system_fingerprints != self.system_fingerprints:
            if not any(each.is_reply for each in self.fingerprints[:shared]):
                return None
            system, kept = request.system, [*request.leading, *kept[len(self.system_fingerprints) - 1 :]]
        messages, system = list(map(scrub, [*kept, *request.messages[len(request.leading) + shared :]])), scrub(system)
        frame = Frame(system, request.fields.get("tools", NULL), Raw(request.body([], NULL)))
        markers.keep_newest(messages, markers.CAP - len(markers.frame_markers(frame)))
        return self.withheld.restore(request.body(messages, system))


class Conversations:
    def __init__(self) -> None:
        self._by_session: dict[str, Conversation] = {}

    def __iter__(self) -> Iterator[Conversation]:
        """The most recently used first."""
        return reversed(list(self._by_session.values()))

    def get(self, session_id: str) -> Conversation | None:
        return self._by_session.get(session_id)

    def use(self, conversation: Conversation) -> Conversation | None:
        """Returns the conversation that is forgotten to make room, if any."""
        self.forget(conversation.session_id)
        self._by_session[conversation.session_id] = conversation
        is_full = len(self._by_session) > _MOST_CONVERSATIONS
        return self._by_session.pop(next(iter(self._by_session))) if is_full else None

    def forget(self, session_id: str) -> None:
        self._by_session.pop(session_id, None)

    def nearest(self, request: ModelRequest) -> Conversation | None:
        """The one that shares the most with the request, and then lacks the least of it."""

        def closeness(each: Conversation) -> tuple[int, int, bool]:
            shared = common_prefix(each.fingerprints, request.fingerprints)
            return shared, -len(each.fingerprints), each.system_fingerprints == request.system_fingerprints

        alike = (each for each in self if (each.name, each.dialect) == (request.name, request.dialect))
        return max(alike, key=closeness, default=None)

    def latest_of(self, client: str) -> Conversation | None:
        return next((each for each in self if each.last and each.last.client == client), None)

    def parent_of(self, request: ModelRequest) -> Conversation | None:
        """The one whose model has just handed this request's prompt to a subagent."""
        prompt = request.first_prompt[:200]
        is_telling = len(_letters(prompt)) >= TELLING_CHARS // 4
        return next((each for each in self if is_telling and each.called_with(prompt)), None)

    def caller_of(self, tool: str, arguments: Any, thread_id: Any) -> Conversation | None:
        """The one whose model made this tool call. MCP does not say, and subagents share a server."""
        texts = [each for each in arguments.values() if isinstance(each, str)] if isinstance(arguments, dict) else []

        def evidence(each: Conversation) -> tuple[bool, ...]:
            is_named = each.session_id == f"codex-{thread_id}"
            return is_named, each.called_with(tool, *texts), each.called_with(tool)

        return max(self, key=evidence, default=None)


def _budget(model: Model) -> int:
    return model.context_window - model.max_output_tokens


def _letters(text: str) -> str:
    """The same for a text and for that text inside JSON, however that is escaped."""
    return re.sub(r"\\+(?:u[0-9a-fA-F]{4}|[nrt])|[^A-Za-z0-9]", "", text)
