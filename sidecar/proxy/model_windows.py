"""Finds a model's context window, which no request states."""

import os
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

import anyio
import httpx2
import msgspec

from sidecar.config.configuration import Configuration
from sidecar.proxy import upstream
from sidecar.proxy.config import ProxyConfig
from sidecar.proxy.errors import ProxyError
from sidecar.proxy.requests import UNREADABLE, ModelRequest
from sidecar_client._models import UNKNOWN_WINDOW, listed_window, model_of
from sidecar_protocol import Model

_LIST_TIMEOUT_S = 3
# As llama.cpp, vLLM, OpenRouter, Anthropic, Groq, Mistral and Gemini name it in their lists of models.
_FIELDS = (
    "n_ctx",
    "max_model_len",
    "context_length",
    "max_input_tokens",
    "context_window",
    "max_context_length",
    "inputTokenLimit",
)
_MOST_REMEMBERED = 256


class ModelWindows:
    def __init__(self, config: ProxyConfig, configuration: Configuration, http: httpx2.AsyncClient) -> None:
        self._config, self._configuration, self._http = config, configuration, http
        self._found: dict[tuple[int, str, str], int] = {}

    async def model_for(self, request: ModelRequest, earlier: Model | None) -> Model:
        window = self._config.window or await self._window(request)
        return model_of(request.model, window, request.output_cap, earlier)

    async def _window(self, request: ModelRequest) -> int:
        self._configuration.reload()
        key = self._configuration.generation, request.address.upstream, request.model
        if key not in self._found:
            if len(self._found) >= _MOST_REMEMBERED:
                self._found.clear()
            configured = self._configuration.resolve(request.model, {}, os.environ).facts.get("context_window")
            self._found[key] = configured or await self._look_up(request)
        return self._found[key]

    async def _look_up(self, request: ModelRequest) -> int:
        listed = await anyio.to_thread.run_sync(listed_window, request.model, request.address.upstream)
        windows = listed or await self._ask_provider(request), request.agent_window, self._config.agent_window
        if any(windows):
            return min(filter(None, windows))
        self._config.warn(
            f"The context window of the model {request.model!r} is not known, so no room is made until the provider "
            f'refuses a request. Pass --window N, or set context_window in [models."{request.model}".facts] of '
            "config.toml."
        )
        return UNKNOWN_WINDOW

    async def _ask_provider(self, request: ModelRequest) -> int | None:
        address, is_gemini = request.address, request.dialect == "gemini"
        path = address.path.rstrip("/").removesuffix(request.endpoint.suffix)  # For Gemini, that is the model's own.
        query = "&".join(each for each in address.query.split("&") if each != "alt=sse")
        address = replace(address, path=path if is_gemini else f"{path}/models", query=query)
        address = address.with_headers(content_type=None, content_encoding=None)
        with anyio.move_on_after(_LIST_TIMEOUT_S), suppress(ProxyError, httpx2.HTTPError, *UNREADABLE):
            async with aclosing(await upstream.send(self._http, "GET", address, b"")) as response:
                body = await response.aread()
                if is_gemini:
                    return _in_list([msgspec.json.decode(body, type=dict)], request.model)
                return _in_list(msgspec.json.decode(body, type=_Listing).data, request.model)
        return None


class _Listing(msgspec.Struct):
    data: list[dict[str, Any]]


def _in_list(models: list[dict[str, Any]], name: str) -> int | None:
    """A server with one model serves it under any name."""
    for model in models:
        if model.get("id") == name or len(models) == 1:
            fields = model | (model["meta"] if isinstance(model.get("meta"), dict) else {})
            return next((size for key in _FIELDS if type(size := fields.get(key)) is int and size > 1), None)
    return None
