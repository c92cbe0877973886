"""The summarizers on an official SDK: `openai` for any Chat Completions server, `anthropic` for Messages."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any

import anyio
import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from sidecar.compaction.summary import SummaryInput
from sidecar.config import extras
from sidecar.config.settings import SummarizerName, SummarizerSettings
from sidecar.dialects.interface import Json
from sidecar.dialects.settings import body_of, headers_of
from sidecar.summarizers.interface import CallFailed, SummaryFailed, failure_of
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams, CompleteResult

_CONNECT_TIMEOUT_S = 10


class SdkSummarizer(ABC):
    """Makes one guarded HTTP call through an SDK. `name` is also that of the SDK and of the extra."""

    name: SummarizerName
    dialect: DialectName
    path: str
    unknown_fields: tuple[str, ...] = ()

    def __init__(self, settings: SummarizerSettings, environment: Mapping[str, str]) -> None:
        self.settings = settings
        self._environment = environment

    @abstractmethod
    def new_client(self, sdk: ModuleType, **options: Any) -> Any: ...

    @abstractmethod
    def fields(self, call: CompleteParams) -> Json:
        """Returns the body's fields, other than the model, the tools and the host's settings."""

    @abstractmethod
    def read(self, reply: bytes) -> CompleteResult:
        """Reads the answer from a reply's body. Raises `msgspec.DecodeError`."""

    def model_for(self, summary_input: SummaryInput) -> tuple[DialectName, str]:
        return self.dialect, self._required("model", self.settings.model)

    async def complete(self, call: CompleteParams) -> CompleteResult:
        settings = {name: value for name, value in body_of(call.settings).items() if name not in self.unknown_fields}
        tools = {} if call.tools is None else {"tools": call.tools}
        body = msgspec.json.encode(settings | {"model": call.model} | tools | self.fields(call))
        reply = await self._post(body, headers_of(call.settings))
        try:
            usage = msgspec.json.decode(reply, type=_Metered).usage
            return replace(self.read(reply), usage=usage if isinstance(usage, dict) else None)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # Gateways put errors in a 200 too.
            raise self.failure(None, reply.decode(errors="replace"), {}) from None

    def failure(self, status: int | None, body: str, headers: Mapping[str, str]) -> Exception:
        what = f"HTTP {status}" if status else "something other than a completion"
        return failure_of(f"the {self.name} summarizer's server answered with {what}", status, body, headers)

    async def _post(self, body: bytes, headers: Json) -> bytes:
        """Posts the body as bytes, since the typed methods would walk the whole history on the event loop."""
        address, key = self._required("base_url", self.settings.base_url), self._key()
        sdk, client = await anyio.to_thread.run_sync(self._connect, address, key, abandon_on_cancel=True)
        headers = headers if key else headers | {"Authorization": sdk.Omit()}
        try:
            reply: bytes = await client.post(self.path, cast_to=bytes, content=body, options={"headers": headers})
        except sdk.APIStatusError as error:
            raise self.failure(error.status_code, error.response.text, error.response.headers) from None
        except sdk.APIError:
            raise CallFailed(f"the connection to the {self.name} summarizer's server failed", "wait") from None
        finally:
            with anyio.CancelScope(shield=True):
                await client.close()
        return reply

    def _connect(self, address: str, key: str | None) -> tuple[ModuleType, Any]:
        try:
            sdk = import_module(self.name)
        except ImportError:
            raise SummaryFailed(f"the {self.name} summarizer {extras.advice(self.name)}") from None
        httpx = import_module("httpx2")
        try:
            client = self.new_client(
                sdk,
                base_url=address,
                # Given no key, an SDK looks for one in the daemon's environment and in profiles on disk.
                api_key=key or "unused",
                max_retries=0,
                timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S),
                http_client=httpx.AsyncClient(follow_redirects=False, trust_env=False),
            )
        except httpx.InvalidURL:
            raise SummaryFailed(f"base_url in [summarizers.{self.name}] is not a valid address") from None
        # Both SDKs fill this from a *_CUSTOM_HEADERS variable, and neither has a switch for that.
        client._custom_headers = {}
        return sdk, client

    def _required(self, setting: str, value: str | None) -> str:
        if not value:
            raise SummaryFailed(f"{setting} is not set under [summarizers.{self.name}] in config.toml")
        return value

    def _key(self) -> str | None:
        if (variable := self.settings.api_key_env) is None:
            return None
        key = self._environment.get(variable, "").strip()
        if not key or not (key.isascii() and key.isprintable()):
            problem = "does not hold a valid key" if key else "is not set"
            raise SummaryFailed(f"the variable that api_key_env names in [summarizers.{self.name}] {problem}")
        return key


class _Metered(Struct):
    usage: Any = None


class _Part(Struct):
    type: str
    text: str = ""


class _ChatMessage(Struct):
    content: str | list[_Part] | None = None
    refusal: Any = None
    tool_calls: Any = None
    function_call: Any = None


class _Choice(Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


class _CapRefused(Exception):
    """The server wants the output cap under its newer name."""


class OpenAISummarizer(SdkSummarizer):
    name = "openai"
    dialect = "openai-chat"
    path = "/chat/completions"
    # The older name goes first: a server that wants the newer one says so, one that lacks it may just ignore the cap.
    _cap_field = "max_tokens"

    def new_client(self, sdk: ModuleType, **options: Any) -> Any:
        client = sdk.AsyncOpenAI(**options)
        client.organization = client.project = client.admin_api_key = None
        return client

    def fields(self, call: CompleteParams) -> Json:
        system = [] if call.system is None else [{"role": "system", "content": call.system}]
        return {"messages": system + call.messages, self._cap_field: call.max_output_tokens}

    def read(self, reply: bytes) -> CompleteResult:
        choice = msgspec.json.decode(reply, type=_Completion).choices[0]
        message = choice.message
        content = message.content or ""
        text = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
        if choice.finish_reason == "length":
            return CompleteResult(text=text, stop_reason="length")
        # Some servers say "stop" beside a tool call.
        is_prose = choice.finish_reason == "stop" and not (
            message.tool_calls or message.function_call or message.refusal
        )
        return CompleteResult(text=text, stop_reason="stop" if is_prose else "other")

    async def complete(self, call: CompleteParams) -> CompleteResult:
        try:
            return await super().complete(call)
        except _CapRefused:
            self._cap_field = "max_completion_tokens"
            return await super().complete(call)

    def failure(self, status: int | None, body: str, headers: Mapping[str, str]) -> Exception:
        asks_for_newer = status == 400 and "max_completion_tokens" in body and "unsupported" in body.lower()
        if asks_for_newer and self._cap_field == "max_tokens":
            return _CapRefused()
        return super().failure(status, body, headers)


class _AnthropicMessage(Struct):
    content: list[_Part]
    stop_reason: str | None = None


class AnthropicSummarizer(SdkSummarizer):
    name = "anthropic"
    dialect = "anthropic"
    path = "/v1/messages"
    # The API version that the SDK asks for has no such fields. They play no part in the cache.
    unknown_fields = ("temperature", "top_p", "top_k")

    def new_client(self, sdk: ModuleType, **options: Any) -> Any:
        return sdk.AsyncAnthropic(open_telemetry=False, **options)

    def fields(self, call: CompleteParams) -> Json:
        system = {} if call.system is None else {"system": call.system}
        return system | {"messages": call.messages, "max_tokens": call.max_output_tokens}

    def read(self, reply: bytes) -> CompleteResult:
        message = msgspec.json.decode(reply, type=_AnthropicMessage)
        text = "".join(block.text for block in message.content if block.type == "text")
        if message.stop_reason in ("max_tokens", "model_context_window_exceeded"):
            return CompleteResult(text=text, stop_reason="length")
        is_prose = message.stop_reason == "end_turn" and all(block.type != "tool_use" for block in message.content)
        return CompleteResult(text=text, stop_reason="stop" if is_prose else "other")
