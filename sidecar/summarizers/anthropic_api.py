"""The `anthropic` summarizer: the Messages API."""

from types import ModuleType
from typing import Any

import msgspec
from msgspec import Struct

from sidecar.dialects.interface import Json
from sidecar.summarizers.sdk import SdkSummarizer
from sidecar_protocol.context import CompleteParams, CompleteResult

# The API version that the SDK asks for has no such fields. They play no part in the cache.
_SAMPLING = ("temperature", "top_p", "top_k")


class _Block(Struct):
    type: str
    text: str = ""


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None


class AnthropicSummarizer(SdkSummarizer):
    name = "anthropic"
    dialect = "anthropic"
    path = "/v1/messages"

    def new_client(self, sdk: ModuleType, **options: Any) -> Any:
        return sdk.AsyncAnthropic(open_telemetry=False, **options)

    async def complete(self, call: CompleteParams) -> CompleteResult:
        if isinstance(call.settings, dict):
            settings = {name: value for name, value in call.settings.items() if name not in _SAMPLING}
            call = msgspec.structs.replace(call, settings=settings)
        return await super().complete(call)

    def fields(self, call: CompleteParams) -> Json:
        system = {} if call.system is None else {"system": call.system}
        return system | {"messages": call.messages, "max_tokens": call.max_output_tokens}

    def read(self, reply: bytes) -> CompleteResult:
        message = msgspec.json.decode(reply, type=_Message)
        text = "".join(block.text for block in message.content if block.type == "text")
        if message.stop_reason in ("max_tokens", "model_context_window_exceeded"):
            return CompleteResult(text=text, stop_reason="length")
        is_prose = message.stop_reason == "end_turn" and all(block.type != "tool_use" for block in message.content)
        return CompleteResult(text=text, stop_reason="stop" if is_prose else "other")
