"""The dialects by name."""

from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import Raw
from msgspec.json import decode

from sidecar.dialects.anthropic import Anthropic
from sidecar.dialects.base import Dialect
from sidecar.dialects.gemini import Gemini
from sidecar.dialects.interface import BadMessage, Json
from sidecar.dialects.openai_chat import OpenAIChat
from sidecar.dialects.openai_responses import OpenAIResponses
from sidecar.errors import Refusal
from sidecar.history.items import Item
from sidecar_protocol.common import DialectName

_ALL: tuple[Dialect, ...] = (OpenAIChat(), Anthropic(), OpenAIResponses(), Gemini())
_BY_NAME = {dialect.name: dialect for dialect in _ALL}


def dialect_named(name: DialectName) -> Dialect:
    return _BY_NAME[name]


@cache
def parser(name: DialectName) -> Callable[[Raw], tuple[Item, ...]]:
    """Reads a stored message, which passed `checked` when it was appended."""
    parse = dialect_named(name).parse
    return lambda raw: parse(decode(raw))


def checked(dialect: Dialect, message: Any, index: int) -> Json:
    """`message`, if it is one of this dialect. `index` is its place in the host's list."""
    if not isinstance(message, dict):
        raise Refusal("invalidParams", f"messages[{index}] must be an object.", index=index)
    try:
        dialect.check(message)
    except BadMessage as bad:
        looks_like = next((other.name for other in _ALL if _accepts(other, message)), None)
        text = f"messages[{index}].{bad.field} {bad}."
        if looks_like:
            text += f" The message looks like {looks_like}, but the session's dialect is {dialect.name}."
        raise Refusal("invalidParams", text, index=index, field=bad.field, looks_like=looks_like) from None
    return message


def _accepts(dialect: Dialect, message: Json) -> bool:
    try:
        dialect.check(message)
    except BadMessage:
        return False
    return True
