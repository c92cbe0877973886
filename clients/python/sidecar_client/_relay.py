"""Carries an SDK's HTTP request to the provider, by way of the daemon if it holds a conversation."""

import json
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from threading import Event
from typing import Any

import sidecar_protocol as wire
from sidecar_client._calls import Fields, ModelCall
from sidecar_client._host import Host, Step, SummaryCallFailed, summary_in
from sidecar_client._http import Http
from sidecar_client._json import encode
from sidecar_client._loop import exchange
from sidecar_client._replies import Reply
from sidecar_client._sdk import NAMES, answers_a_reference

SESSION_HEADER = "sidecar-session"

_DIALECTS: dict[str, wire.DialectName] = {
    "chat/completions": "openai-chat",
    "responses": "openai-responses",
    "messages": "anthropic",
}
_ENDPOINT = re.compile(rf"/({'|'.join(_DIALECTS)})(/count_tokens|/input_tokens|/compact)?/?$")
"""The second group is a path that only quotes a conversation."""
_CLOUD_ENDPOINT = re.compile(r"(?::rawPredict|:streamRawPredict|/invoke|/invoke-with-response-stream)$")
_LONGEST_HOLD_S = 5
"""A refusal comes at once. A stream that has only signs of life after this is thinking, and the caller should know."""
_ERROR_CHARS = 4000


async def relay(host: Host, http: Http, request: Any, arguments: dict[str, Any]) -> Any:
    """Takes the place of the HTTP client's `send`, whose other `arguments` these are."""
    session = request.headers.pop(SESSION_HEADER, None) or host.session
    endpoint = _ENDPOINT.search(request.url.path) if request.method == "POST" else None
    fields = _fields_of(host, request, endpoint)
    if endpoint is None or fields is None:
        return await http.send(request, **arguments)
    post = _poster(http, request, arguments)
    call = ModelCall(_DIALECTS[endpoint[1]], fields, partial(_summarize, http, post), session, str(request.url))

    async def attempt(step: Step, resources: AsyncExitStack) -> tuple[_Body, wire.ProviderError | None]:
        is_unchanged = step.fields is fields
        response = await (http.send(request, **arguments | {"stream": True}) if is_unchanged else post(step.fields))
        resources.push_async_callback(http.close, response)
        body = _Body(http, response, partial(host.report, step))
        return body, await body.begin(is_stream=bool(fields.get("stream")))

    last = await exchange(
        lambda _: http.caller.run(partial(host.quote if endpoint[2] else host.prepare, call)),
        attempt,
        lambda step, error: http.caller.run(partial(host.says_retry, step, error)),
    )
    host.expect_results(last.request, last.answer.reply.call_ids)
    return await last.answer.for_caller()


def _fields_of(host: Host, request: Any, endpoint: re.Match[str] | None) -> Fields | None:
    """None for a request that holds no conversation, or one that we cannot change."""
    is_signed = request.headers.get("authorization", "").startswith("AWS4-")
    if _CLOUD_ENDPOINT.search(request.url.path) or (endpoint and is_signed):
        host.warn_once("Requests to Bedrock and Vertex, and all that AWS signs, pass unmanaged. Use Session.send.")
    elif endpoint:
        with suppress(ValueError, RuntimeError, AttributeError):  # No JSON, an unread stream, or no object.
            fields: Fields = json.loads(request.content)
            messages = fields.get(NAMES[_DIALECTS[endpoint[1]]].messages)
            if fields.get("previous_response_id") or fields.get("conversation") or answers_a_reference(messages):
                host.warn_once(
                    "Requests with previous_response_id, conversation or a call's item_reference pass unmanaged, "
                    "since the provider holds their history. Send the whole input."
                )
            elif messages and isinstance(messages, list):
                return fields
    return None


def _poster(http: Http, request: Any, arguments: dict[str, Any]) -> Callable[[Fields], Any]:
    """A function that sends another body to the request's address, with its credentials and time limits."""
    url, extensions = request.url, request.extensions
    headers = [each for each in request.headers.raw if each[0].lower() not in (b"content-length", b"idempotency-key")]

    def post(fields: Fields) -> Any:
        other = http.package.Request("POST", url, headers=headers, content=encode(fields), extensions=extensions)
        return http.send(other, **arguments | {"stream": True})

    return post


def _summarize(http: Http, post: Callable[[Fields], Any], fields: Fields, cancelled: Event) -> wire.CompleteResult:
    async def ask() -> wire.CompleteResult:
        response = await post(fields)
        try:
            body = await http.read(response)
        finally:
            await http.close(response)
        if not response.is_success:
            raise SummaryCallFailed(f"HTTP {response.status_code}: {response.text[:_ERROR_CHARS]}")
        return summary_in(body)

    return http.caller.from_thread(ask, cancelled)


class _Body:
    """A response's body, which is read into `reply` as it passes. `report` gets the usage, or a late error."""

    def __init__(
        self, http: Http, response: Any, report: Callable[[dict[str, Any], wire.ProviderError | None], None]
    ) -> None:
        self.reply = Reply()
        self._http, self._response, self._report = http, response, report
        self._held: deque[bytes] = deque()
        self._started = time.monotonic()
        self._is_whole = self._is_reported = False

    async def begin(self, *, is_stream: bool) -> wire.ProviderError | None:
        """Reads far enough to see a refusal: a stream up to its first content, and all of anything else."""
        response, reply = self._response, self.reply
        self._is_whole = not (is_stream and response.is_success)
        if self._is_whole:
            reply.feed(await self._http.read(response))
            reply.end()
        else:
            self._chunks = self._http.chunks(response)
            while not (reply.has_content or reply.error) and time.monotonic() < self._started + _LONGEST_HOLD_S:
                if (data := await self._read()) is None:
                    break
                self._held.append(data)
        error = wire.ProviderError(response.text, response.status_code) if response.is_error else self._error
        self._is_reported = error is not None
        return error

    async def for_caller(self) -> Any:
        if self._is_whole:
            await self.close()
            return self._response
        given = self._response
        self._copy = self._http.package.Response(
            given.status_code,
            headers=given.headers,
            stream=self._http.stream_of(self),
            request=given.request,
            extensions=given.extensions,
            history=given.history,
        )
        if self._copy.headers.pop("content-encoding", None):  # The body has been decoded.
            self._copy.headers.pop("content-length", None)
        return self._copy

    async def next(self) -> bytes | None:
        return self._held.popleft() if self._held else await self._read()

    async def close(self) -> None:
        if not self._is_reported:
            self._is_reported = True
            self._report(self.reply.usage, self._error)
        if not self._is_whole:
            self._copy.elapsed = timedelta(seconds=time.monotonic() - self._started)
        await self._http.close(self._response)

    @property
    def _error(self) -> wire.ProviderError | None:
        return wire.ProviderError(self.reply.error) if self.reply.error else None

    async def _read(self) -> bytes | None:
        if (data := await self._chunks()) is None:
            self.reply.end()
        else:
            self.reply.feed(data)
        return data
