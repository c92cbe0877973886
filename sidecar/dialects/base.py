"""What the three dialects have in common."""

from typing import Any

from msgspec import Raw
from msgspec.json import encode

from sidecar.dialects import markers
from sidecar.dialects.checks import check_content
from sidecar.dialects.content import read_content
from sidecar.dialects.interface import Json
from sidecar.history.state import Frame


def raw_message(role: str, content: Any) -> Raw:
    return Raw(encode({"role": role, "content": content}))


ASSISTANT_BRIDGE = raw_message("assistant", "Noted.")
USER_BRIDGE = raw_message("user", "Continue.")


def system_of(frame: Frame) -> Raw | None:
    return None if bytes(frame.system) == b"null" else frame.system


def token_count(usage: Json, key: str) -> int | None:
    """None unless the field holds a plausible count."""
    value = usage.get(key)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return int(value) if is_number and value is not None and 0 <= value < 2**40 else None


class BaseDialect:
    roles_alternate = False

    def detached(self, message: Json) -> Json | None:
        return message

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def without_markers(self, value: Any) -> Any:
        return markers.without_markers(value)

    def with_markers_of(self, message: Json, marked: Json) -> Json:
        return markers.with_markers_of(message, marked)

    def prompt_tools(self, tools: Any, loaded: str) -> Any:
        return tools

    def system_text(self, system: Any) -> str:
        check_content(system, "system", foreign=())
        return read_content("system", system).text

    def input_tokens(self, usage: Json) -> int | None:
        """Goes by the fields and not by the dialect: a gateway, or a host that converts, passes on another's."""
        if chat_total := token_count(usage, "prompt_tokens"):
            return chat_total
        if isinstance(iterations := usage.get("iterations"), list):
            samplings = [each for each in iterations if isinstance(each, dict) and each.get("type") == "message"]
            usage = samplings[-1] if samplings else usage
        server_use = usage.get("server_tool_use")
        if isinstance(server_use, dict) and any(server_use.values()):
            return None  # The sum over several samplings.
        if (uncached := token_count(usage, "input_tokens")) is None:
            return None
        # Responses includes cached tokens in `input_tokens`, and has neither of these fields.
        cached = (token_count(usage, key) or 0 for key in ("cache_creation_input_tokens", "cache_read_input_tokens"))
        return uncached + sum(cached) or None
