"""One typed method for each request about a session. `protocol/README.md` says what each one does."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from copy import copy
from typing import Any, NamedTuple, Self, TypeVar, cast

from msgspec import UNSET, Raw, UnsetType
from msgspec.structs import replace

import sidecar_protocol as wire
from sidecar_client import _sdk
from sidecar_client._errors import SidecarError, log
from sidecar_client._flavors import iteration, operation
from sidecar_client._json import plain, raw
from sidecar_client._loop import exchange_or_raise
from sidecar_client._paging import Ask, Pages

Result = TypeVar("Result")


class TranscriptEntry(NamedTuple):
    """One message of the transcript, as it was appended."""

    item_id: int
    message: Any
    info: wire.ItemInfo


class SessionMethods:
    def __init__(self, ask: Ask, session_id: str, opened: wire.OpenResult | None = None) -> None:
        self.id = session_id
        self.opened = opened
        """What `open` answered, or None for a handle from `session`."""
        self._ask = ask
        self._timeout: float | None = None
        self._recall_names: frozenset[str] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @property
    def model(self) -> wire.Model | None:
        """The model as of `open`. A handle from `session` has none until its first `send`."""
        return self.opened.model if self.opened else None

    def with_timeout(self, seconds: float) -> Self:
        """The same session, with this time limit for each request."""
        limited = copy(self)
        limited._timeout = seconds
        return limited

    @operation
    async def append(
        self,
        messages: Iterable[object],
        *,
        info: Iterable[wire.MessageInfo | None] | None = None,
        expected_revision: int | None = None,
        idempotency_key: str | None = None,
    ) -> wire.AppendResult:
        """Stores messages, all or none."""
        infos = None if info is None else list(info)
        params = wire.AppendParams(self.id, _each_raw(messages), infos, expected_revision, idempotency_key)
        return await self._call("session/append", params, wire.AppendResult)

    @operation
    async def prepare(
        self,
        messages: Iterable[object] | None = None,
        *,
        system: object = UNSET,
        tools: object = UNSET,
        settings: object = UNSET,
        reminder: str | None = None,
        expect_tokens: int = 0,
        deadline_ms: int | None = None,
        expected_revision: int | None = None,
        idle_ms: int | None = None,
    ) -> wire.PrepareResult:
        """The request to send. `messages` is the whole array, for a host that never appends."""
        params = wire.PrepareParams(
            self.id,
            None if messages is None else _each_raw(messages),
            system=_raw_if_set(system),
            tools=_raw_if_set(tools),
            settings=_raw_if_set(settings),
            reminder=reminder,
            expect_tokens=expect_tokens,
            deadline_ms=deadline_ms,
            expected_revision=expected_revision,
            idle_ms=idle_ms,
        )
        return await self._call("context/prepare", params, wire.PrepareResult)

    @operation
    async def preview(self) -> wire.PrepareResult:
        """The request as it stands. Changes nothing."""
        return await self._call("context/preview", wire.SessionParams(self.id), wire.PrepareResult)

    @operation
    async def match(
        self, messages: Iterable[object], *, system: object = None, tools: object = None
    ) -> wire.MatchResult:
        """How an array stands to this session. Changes nothing."""
        params = wire.ArrayParams(self.id, _each_raw(messages), raw(system), raw(tools))
        return await self._call("context/match", params, wire.MatchResult)

    @operation
    async def quote(
        self, messages: Iterable[object], *, system: object = None, tools: object = None
    ) -> wire.PrepareResult:
        """The request for an array that only quotes this session, such as a question on the side. Changes nothing."""
        params = wire.ArrayParams(self.id, _each_raw(messages), raw(system), raw(tools))
        return await self._call("context/quote", params, wire.PrepareResult)

    @operation
    async def scrub(self, messages: Iterable[object], *, system: object = None) -> wire.ScrubResult:
        """Any array without the texts that were redacted from this session. Changes nothing."""
        return await self._call(
            "context/scrub", wire.ArrayParams(self.id, _each_raw(messages), raw(system)), wire.ScrubResult
        )

    @operation
    async def report(
        self,
        *,
        usage: object = None,
        error: wire.ProviderError | BaseException | None = None,
        revision: int | None = None,
    ) -> wire.ReportResult:
        """Give the provider's usage object, or its error, which may be the SDK's exception."""
        error = _sdk.provider_error(error) if isinstance(error, BaseException) else error
        return await self._report(usage, error, revision)

    @operation
    async def reset(self) -> int:
        """Forgets the limits and the calibration that were learned from the provider. Returns the revision."""
        return await self._change("context/reset", wire.SessionParams(self.id))

    @operation
    async def compact(
        self, instructions: str | None = None, *, on_failure: wire.OnFailure | None = None
    ) -> wire.Compaction:
        """Compacts now, and returns once that is committed."""
        params = wire.CompactParams(self.id, instructions, on_failure)
        return await self._call("context/compact", params, wire.Compaction)

    @operation
    async def pin(self, text: str | None = None, *, item_id: int | None = None) -> int:
        """Keeps a text or an item in every request, word for word. Returns the revision."""
        return await self._change("session/pin", wire.PinParams(self.id, text, item_id))

    @operation
    async def unpin(self, text: str | None = None, *, item_id: int | None = None) -> int:
        """Returns the revision."""
        return await self._change("session/unpin", wire.PinParams(self.id, text, item_id))

    @operation
    async def drop(self, item_ids: Iterable[int]) -> int:
        """Hides items from the model. Returns the revision."""
        return await self._change("session/drop", wire.DropParams(self.id, tuple(item_ids)))

    @operation
    async def redact(self, text: str) -> wire.RedactResult:
        """Removes a text from every file of the session, for good."""
        return await self._call("session/redact", wire.RedactParams(self.id, text), wire.RedactResult)

    @operation
    async def rewind(
        self,
        *,
        to_turn: int | None = None,
        before_item: int | None = None,
        to_revision: int | None = None,
        expected_revision: int | None = None,
    ) -> int:
        """Goes back to one of three kinds of point. Returns the revision."""
        params = wire.RewindParams(self.id, to_turn, before_item, to_revision, expected_revision)
        return await self._change("session/rewind", params)

    @operation
    async def fork(
        self, *, to_turn: int | None = None, before_item: int | None = None, new_session_id: str | None = None
    ) -> str:
        """Copies the session. Returns the copy's id, for `open`."""
        params = wire.ForkParams(self.id, to_turn, before_item, new_session_id)
        return (await self._call("session/fork", params, wire.ForkResult)).session_id

    @operation
    async def status(self) -> wire.StatusResult:
        """Usage, summaries, pins and the options in force."""
        return await self._call("session/status", wire.SessionParams(self.id), wire.StatusResult)

    @operation
    async def watch(self) -> int:
        """Subscribes without joining, so the session's settings stay those of its windows. Returns the revision."""
        return await self._change("session/watch", wire.SessionParams(self.id))

    @operation
    async def explain(self, item_id: int) -> wire.ExplainResult:
        """Where an item is now, and the reductions that touched it."""
        return await self._call("session/explain", wire.ExplainParams(self.id, item_id), wire.ExplainResult)

    @operation
    async def timeline(self) -> wire.TimelineResult:
        """The request's size over time and every reduction, with all pages joined."""
        parts = [
            page async for page in self._pages("session/timeline", wire.TimelineParams(self.id), wire.TimelineResult)
        ]
        samples = tuple(sample for page in parts for sample in page.samples)
        return wire.TimelineResult(samples, tuple(step for page in parts for step in page.steps))

    @operation
    async def overview(self) -> wire.OverviewResult:
        """What fills the window: tokens by kind, and the largest items, files and commands."""
        return await self._call("context/overview", wire.SessionParams(self.id), wire.OverviewResult)

    @operation
    async def compactions(self) -> tuple[wire.CompactionRow, ...]:
        """The current branch's compactions, oldest first."""
        return (await self._call("compaction/list", wire.SessionParams(self.id), wire.CompactionListResult)).compactions

    @operation
    async def handover(self, number: int | None = None, *, in_full: bool = False) -> wire.HandoverResult:
        """What a compaction kept and what left; by default, the latest. Unless `in_full`, only the newest few."""
        params = wire.HandoverParams(self.id, number, in_full)
        return await self._call("compaction/handover", params, wire.HandoverResult)

    @operation
    async def cost(self, *, price_as: str | None = None) -> wire.CostResult:
        """What the model calls cost, beside the same calls unmanaged. `price_as` names another model's prices."""
        return await self._call("session/cost", wire.CostParams(self.id, price_as), wire.CostResult)

    @operation
    async def rename(self, title: str) -> int:
        """Sets the title. Returns the revision."""
        return await self._change("session/rename", wire.RenameParams(self.id, title))

    @operation
    async def close(self) -> None:
        """Ends this client's notifications and lease. The session stays stored."""
        await self._call("session/close", wire.SessionParams(self.id), wire.Empty)

    @operation
    async def delete(self) -> None:
        """Removes every file of the session."""
        await self._call("session/delete", wire.SessionParams(self.id), wire.Empty)

    @operation
    async def begin_turn(self, *, force: bool = False, extractive: bool = False) -> int:
        """Takes the lease. With `extractive`, no model is asked for a summary while it lasts. Returns the revision."""
        return await self._change("turn/begin", wire.TurnParams(self.id, force, extractive))

    @operation
    async def end_turn(self, *, force: bool = False) -> int:
        """Ends the lease, and fills in any missing tool results. Returns the revision."""
        return await self._change("turn/end", wire.TurnParams(self.id, force))

    @iteration
    async def transcript(
        self, *, from_item: int | None = None, to_item: int | None = None, newest_first: bool = False
    ) -> AsyncIterator[TranscriptEntry]:
        """The current branch's messages. Pages are fetched as they are needed."""
        params = wire.ReadParams(self.id, from_item, to_item, newest_first=newest_first)
        async for page in self._pages("transcript/read", params, wire.ReadResult):
            for entry in zip(page.item_ids, page.messages, page.info, strict=True):
                yield TranscriptEntry(*entry)

    @operation
    async def search(self, query: str, *, limit: int | None = None, ranked: bool = False) -> list[wire.Hit]:
        """Searches the whole transcript for plain text. Best first. With `ranked`, a hit need not hold every word."""
        params = wire.SearchParams(self.id, query, limit, ranked)
        return (await self._call("transcript/search", params, wire.SearchResult)).hits

    @operation
    async def segments(self) -> list[wire.SegmentRow]:
        """One for each compaction, oldest first."""
        return (await self._call("segment/list", wire.SessionParams(self.id), wire.SegmentListResult)).segments

    @operation
    async def read_segment(self, number: int) -> str:
        """The whole segment, as Markdown."""
        params = wire.SegmentReadParams(self.id, number)
        return "".join([page.text async for page in self._pages("segment/read", params, wire.SegmentReadResult)])

    @operation
    async def recall_tools(self) -> list[Any]:
        """Tool definitions in the session's dialect, to declare from the first request on."""
        return await self._recall_tools()

    @operation
    async def recall_call(self, name: str, arguments: object = None) -> wire.RecallCallResult:
        """Runs a recall tool. `arguments` is a dict, or the JSON text that the model wrote."""
        return await self._recall_call(name, arguments)

    @operation
    async def recall(self, name: str, arguments: object = None) -> str | None:
        """The tool's result for the model, or None if `name` is not a recall tool."""
        if self._recall_names is None:
            self._recall_names = frozenset(map(_sdk.tool_name, await self._recall_tools()))
        return (await self._recall_call(name, arguments)).text if name in self._recall_names else None

    async def _send(
        self,
        call: Callable[[dict[str, Any]], Awaitable[Result]],
        messages: Iterable[object] | None,
        arguments: dict[str, Any],
    ) -> Result:
        dialect, model = await self._dialect_and_model()
        if dialect not in _sdk.NAMES:
            raise ValueError(f"`send` takes no {dialect} SDK. Call `prepare` and `report`, or use `sidecar proxy`.")
        names, arguments = _sdk.NAMES[dialect], {"model": model.name} | _sdk.given(arguments)
        if dialect == "anthropic":
            arguments.setdefault("max_tokens", model.max_output_tokens)
        if arguments.get("tools") is not None:
            arguments["tools"] = list(arguments["tools"])
        reminder, system = arguments.pop("reminder", None), arguments.pop(names.system or "system", None)
        expected_revision = arguments.pop("expected_revision", None)
        params = wire.PrepareParams(
            self.id,
            None if messages is None else _each_raw(messages),
            system=raw(system),
            tools=raw(arguments.get("tools")),
            settings=raw(_sdk.settings_of(arguments)),
            reminder=reminder,
        )
        first = replace(params, expected_revision=expected_revision)  # Its own change would conflict with a retry.
        request, reply = await exchange_or_raise(
            lambda is_retry: self._call("context/prepare", params if is_retry else first, wire.PrepareResult),
            lambda request: call(arguments | _sdk.request_arguments(dialect, request.messages, request.system)),
            lambda request, error: self._says_retry(request, error=error),
        )
        if usage := _sdk.usage_of(reply):
            await self._says_retry(request, usage=usage)
        return reply

    async def _says_retry(
        self, request: wire.PrepareResult, *, usage: object = None, error: wire.ProviderError | None = None
    ) -> bool:
        """A report that fails must not cost the host the provider's reply, or hide its error."""
        try:
            return (await self._report(usage, error, request.revision)).retry
        except SidecarError as failure:
            log.warning("The model call was not reported: %s", failure)
            return False

    async def _report(self, usage: object, error: wire.ProviderError | None, revision: int | None) -> wire.ReportResult:
        params = wire.ReportParams(self.id, plain(usage), error, revision)
        return await self._call("context/report", params, wire.ReportResult)

    async def _dialect_and_model(self) -> tuple[wire.DialectName, wire.Model]:
        if self.opened is None:
            self.opened = await self._call("session/open", wire.OpenParams(self.id), wire.OpenResult)
        return self.opened.dialect, self.opened.model

    async def _recall_tools(self) -> list[Any]:
        return (await self._call("recall/tools", wire.SessionParams(self.id), wire.RecallToolsResult)).tools

    async def _recall_call(self, name: str, arguments: object) -> wire.RecallCallResult:
        return await self._call("recall/call", wire.RecallCallParams(self.id, name, arguments), wire.RecallCallResult)

    def _pages(self, method: str, params: wire.Wire, result: type[Result]) -> AsyncIterator[Result]:
        return Pages(self._ask, method, params, result, self._timeout)

    async def _change(self, method: str, params: wire.Wire) -> int:
        return (await self._call(method, params, wire.RevisionResult)).revision

    async def _call(self, method: str, params: wire.Wire, _result: type[Result]) -> Result:
        return cast(Result, await self._ask(method, params, self._timeout))


def _each_raw(messages: Iterable[object]) -> list[Raw]:
    if isinstance(messages, str | Mapping) or hasattr(messages, "model_dump"):
        raise TypeError("Give a list of messages, even if there is only one.")
    return [raw(_without_bytes(message)) for message in messages]


def _without_bytes(message: object) -> object:
    """A command's output that nobody decoded would otherwise reach the model as base64."""
    if isinstance(message, Mapping):
        content = message.get("content")
        holders = [message, *content] if isinstance(content, list | tuple) else [message]
        for holder in holders:
            if isinstance(holder, Mapping) and any(
                isinstance(holder.get(key), bytes | bytearray | memoryview) for key in ("content", "output", "text")
            ):
                raise TypeError("A message holds bytes where text belongs. Decode them first.")
    return message


def _raw_if_set(value: object) -> Raw | UnsetType:
    return UNSET if value is UNSET else raw(value)
