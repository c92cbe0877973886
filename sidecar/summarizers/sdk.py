"""What the two summarizers on an official SDK share: their settings, and one guarded HTTP call."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import anyio
import msgspec

from sidecar.compaction.brief import Brief
from sidecar.config import extras
from sidecar.config.settings import SummarizerName, SummarizerSettings
from sidecar.dialects.interface import Json
from sidecar.summarizers.failures import failure_of
from sidecar.summarizers.interface import CallFailed, SummaryFailed
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams, CompleteResult

_CONNECT_TIMEOUT_S = 10


class SdkSummarizer(ABC):
    """`name` is also that of the SDK and of the extra."""

    name: SummarizerName
    dialect: DialectName
    path: str

    def __init__(self, settings: SummarizerSettings, environment: Mapping[str, str]) -> None:
        self.settings = settings
        self._environment = environment

    @abstractmethod
    def new_client(self, sdk: ModuleType, **options: Any) -> Any: ...

    @abstractmethod
    def fields(self, call: CompleteParams) -> Json:
        """Of the request's body, other than the model, the tools and the host's settings."""

    @abstractmethod
    def read(self, reply: bytes) -> CompleteResult:
        """Raises `msgspec.DecodeError`."""

    def model_for(self, brief: Brief) -> tuple[DialectName, str]:
        return self.dialect, self._required("model", self.settings.model)

    async def complete(self, call: CompleteParams) -> CompleteResult:
        settings = call.settings if isinstance(call.settings, dict) else {}
        tools = {} if call.tools is None else {"tools": call.tools}
        reply = await self._post(msgspec.json.encode(settings | {"model": call.model} | tools | self.fields(call)))
        try:
            return self.read(reply)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # Gateways put errors in a 200 too.
            raise self.failure(None, reply.decode(errors="replace"), {}) from None

    def failure(self, status: int | None, body: str, headers: Mapping[str, str]) -> Exception:
        what = f"HTTP {status}" if status else "something other than a completion"
        return failure_of(f"the {self.name} summarizer's server answered with {what}", status, body, headers)

    async def _post(self, body: bytes) -> bytes:
        """The body goes as bytes: the typed methods would walk the whole history on the event loop."""
        address, key = self._required("base_url", self.settings.base_url), self._key()
        sdk, client = await anyio.to_thread.run_sync(self._connect, address, key, abandon_on_cancel=True)
        headers = {} if key else {"Authorization": sdk.Omit()}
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
