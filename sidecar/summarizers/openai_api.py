"""The `openai` summarizer: Chat Completions, on any compatible server."""

from collections.abc import Mapping
from types import ModuleType
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sidecar.dialects.interface import Json
from sidecar.summarizers.sdk import SdkSummarizer
from sidecar_protocol.context import CompleteParams, CompleteResult


class _Part(Struct):
    type: str
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: Any = None
    tool_calls: Any = None
    function_call: Any = None


class _Choice(Struct):
    message: _Message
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
