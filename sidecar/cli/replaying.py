"""Feeds a transcript to a daemon with a request before each reply, and measures those requests."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from sidecar.cli.terminal import progress
from sidecar.cost import Request
from sidecar.dialects.cache_lifetime import stated_lifetime
from sidecar.dialects.fingerprints import common_prefix, fingerprint_of
from sidecar.dialects.registry import dialect_named
from sidecar.history import injected
from sidecar.history.items import REPLY_KINDS
from sidecar.importers.conversation import AGENTS, Conversation
from sidecar.importers.records import BadFile
from sidecar.importers.spool import Spooled
from sidecar.importers.sync import append_in_batches
from sidecar_client import BudgetTooSmall, Client, Session
from sidecar_protocol import Compaction, Model, PrepareResult, Restart

_NO_WINDOW = 10**12


@dataclass
class Outcome:
    """What a replay found. `compactions` are paired with the number of the request that they preceded."""

    managed: list[Request] = field(default_factory=list)
    unmanaged: list[Request] = field(default_factory=list)
    compactions: list[tuple[int, Compaction]] = field(default_factory=list)
    rewrites: Counter[str] = field(default_factory=Counter)
    lifetime_s: int | None = None
    is_estimated: bool = False


class _Unmanaged:
    """Counts the conversation as its agent held it: whole, and anew after each compaction of the agent's own."""

    def __init__(self, client: Client, conversation: Conversation, model: Model, fixed: int) -> None:
        endless = Model(model.name, _NO_WINDOW, 0)
        self._session = client.open(dialect=conversation.dialect, model=endless, options={"passthrough": True})
        self._fixed, self._shared = fixed, 0
        self._goes_by_summaries = not (conversation.compactions or conversation.format in AGENTS)

    def request(self, step: Sequence[Spooled], pause_s: float | None) -> Request:
        step = [self._with_restart(each) for each in step]
        list(append_in_batches(self._session, step))
        status = self._session.status()
        if self._shared and any(each.info and each.info.restart for each in step):
            self._shared = self._fixed + status.by_kind.get("system", 0)
        request = Request(self._fixed + status.usage.used, self._shared, pause_s)
        self._shared = request.tokens
        return request

    def _with_restart(self, message: Spooled) -> Spooled:
        """Where nothing tells of the agent's compactions, each of its summaries stands for one."""
        if self._goes_by_summaries and message.info and message.info.synthetic == injected.SUMMARY:
            return message._replace(info=replace(message.info, restart=Restart()))
        return message


def _carrying_on(message: Spooled) -> Spooled:
    """Leaves out the agent's own compaction, which a managed conversation would not have had."""
    return message._replace(info=message.info and replace(message.info, restart=None))


def run(client: Client, session: Session, conversation: Conversation) -> Outcome:
    status, records = session.status(), list[Compaction]()
    client.on("session/compaction", records.append)
    settings = {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if conversation.caches_for_an_hour else None
    frame: dict[str, Any] = conversation.frame | ({"settings": settings} if settings else {})
    fixed = session.prepare(**frame).usage.used if frame else 0
    unmanaged, outcome = _Unmanaged(client, conversation, status.model, fixed), Outcome()
    previous: PrepareResult | None = None
    with progress("Replaying", conversation.spool.count()) as done:
        sent = 0
        for step, reply, pause_s in _steps(conversation):
            sent += sum(map(len, append_in_batches(session, map(_carrying_on, step))))
            done(sent)
            number = len(outcome.managed) + 1
            if reply:
                request = _prepare(session, reply, pause_s)
                shared = shared_tokens(previous, request, fixed) if previous else 0
                outcome.managed.append(Request(request.usage.used, shared, pause_s))
                outcome.unmanaged.append(unmanaged.request(step, pause_s))
                outcome.rewrites.update([request.rewrite.reason] if previous and request.rewrite else [])
                outcome.is_estimated |= request.usage.estimated
                previous = request
            client.drain()
            outcome.compactions += [(number, record) for record in records if record.status == "completed"]
            records.clear()
    prompt = [frame.get("tools"), previous.system, previous.messages] if previous else []
    outcome.lifetime_s = status.options["cacheTtlS"] or stated_lifetime(prompt, settings)
    return outcome


def shared_tokens(previous: PrepareResult, request: PrepareResult, fixed: int) -> int:
    """How many of the previous request's tokens this one starts with. `fixed` is the tools and the system text."""
    if not request.rewrite:
        return previous.usage.used
    return fixed + round((previous.usage.used - fixed) * _shared_share(previous.messages, request.messages))


def _prepare(session: Session, reply: Spooled, pause_s: float | None) -> PrepareResult:
    try:
        return session.prepare(idle_ms=round((pause_s or 0) * 1000))
    except BudgetTooSmall as error:
        raise BadFile(f"the window is too small here. {error.message.removesuffix('.')}", reply.line) from None


def _steps(conversation: Conversation) -> Iterator[tuple[list[Spooled], Spooled | None, float | None]]:
    """The messages up to each reply, that reply's first message, and the seconds since the request before.

    A request is taken to leave with its newest message. The last step has no reply.
    """
    dialect = dialect_named(conversation.dialect)
    step: list[Spooled] = []
    was_reply, last_sent_at = False, None
    for each in conversation.spool.after():
        is_reply = dialect.parse(msgspec.json.decode(each.message))[0].kind in REPLY_KINDS
        if step and is_reply and not (was_reply and dialect.reply_spans_messages):
            sent_at = max((message.info.time for message in step if message.info and message.info.time), default=None)
            yield step, each, None if sent_at is None or last_sent_at is None else max(sent_at - last_sent_at, 0)
            step, last_sent_at = [], sent_at
        step.append(each)
        was_reply = is_reply
    yield step, None, None


def _shared_share(before: list[Any], after: list[Any]) -> float:
    """How much of `before`, by bytes, is how `after` starts."""
    old, new = ([msgspec.Raw(msgspec.json.encode(each)) for each in messages] for messages in (before, after))
    shared = common_prefix(list(map(fingerprint_of, old)), list(map(fingerprint_of, new)))
    return sum(map(len, old[:shared])) / max(sum(map(len, old)), 1)
